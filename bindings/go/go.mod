module cuhandle

go 1.21
