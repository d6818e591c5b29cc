/* Finds a function in a shared library, on Linux and on Windows. */
#ifndef LOADED_LIBRARY_H
#define LOADED_LIBRARY_H

#include <string.h>

#ifdef _WIN32
/* As windows.h declares them. That would also take names such as SIZE from the examples. */
typedef struct HINSTANCE__ *HMODULE;
typedef long long (*FARPROC)(void);
__declspec(dllimport) HMODULE LoadLibraryA(const char *path);
__declspec(dllimport) FARPROC GetProcAddress(HMODULE library, const char *name);
#define SYSTEM_DRIVER "nvcuda.dll"
#else
#include <dlfcn.h>
#define SYSTEM_DRIVER "libcuda.so.1"
#endif

#include "check.h"

/* Stores the function `name` in the function pointer at `out`, or returns 0. The library stays loaded. */
static inline int find_in_library(const char *path, const char *name, void *out) {
#ifdef _WIN32
    HMODULE library = LoadLibraryA(path);
    FARPROC function = library ? GetProcAddress(library, name) : NULL;
#else
    void *library = dlopen(path, RTLD_NOW);
    void *function = library ? dlsym(library, name) : NULL;
#endif
    EXPECT(library != NULL);
    memcpy(out, &function, sizeof function); /* C has no cast from an object pointer to a function pointer. */
    return function != NULL;
}

#endif
