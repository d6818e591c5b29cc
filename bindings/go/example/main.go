// Fills a buffer through a graph, prints it, and exits without releasing anything.
package main

import (
	"fmt"
	"log"

	"cuhandle"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	stream, err := cuhandle.NewStream(0)
	check(err)
	buffer, err := stream.Alloc(4)
	check(err)
	graph, err := stream.Capture(func() error { return stream.Fill(buffer, 4, 7) })
	check(err)
	check(stream.Launch(graph))

	bytes := make([]byte, 4)
	check(stream.Read(buffer, bytes))
	fmt.Println(bytes)
	check(stream.Launch(graph))
}
