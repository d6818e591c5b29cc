/* DLPack's capsules. Their destructor must preserve a pending exception, and may run after modules are gone,
 * so it cannot be a ctypes callback. It needs only these functions of Python's stable ABI, and no header. */
#include <stddef.h>
#include <stdint.h>

typedef struct PyObject PyObject;
PyObject *PyCapsule_New(void *pointer, const char *name, void (*destructor)(PyObject *));
int PyCapsule_IsValid(PyObject *capsule, const char *name);
void *PyCapsule_GetPointer(PyObject *capsule, const char *name);
int PyCapsule_SetName(PyObject *capsule, const char *name);
void PyErr_Fetch(PyObject **type, PyObject **value, PyObject **traceback);
void PyErr_Restore(PyObject *type, PyObject *value, PyObject *traceback);

typedef void (*deleter)(void *tensor);

/* Indexed by whether the struct is the versioned one. */
static const struct {
    const char *name, *used_name;
    size_t deleter_offset;
} KINDS[2] = {{"dltensor", "used_dltensor", 56}, {"dltensor_versioned", "used_dltensor_versioned", 16}};

static void delete_tensor(void *tensor, int32_t versioned) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    (*(deleter *)((char *)tensor + KINDS[versioned].deleter_offset))(tensor);
    PyErr_Restore(type, value, traceback);
}

/* A consumer that has taken the tensor has renamed the capsule. */
static void destroy(PyObject *capsule) {
    for (int32_t versioned = 0; versioned < 2; versioned++) {
        const char *name = KINDS[versioned].name;
        if (PyCapsule_IsValid(capsule, name)) delete_tensor(PyCapsule_GetPointer(capsule, name), versioned);
    }
}

/* Takes `tensor` over, even if it fails. */
PyObject *capsule_wrap(void *tensor, int32_t versioned) {
    PyObject *capsule = PyCapsule_New(tensor, KINDS[versioned].name, destroy);
    if (capsule == NULL) delete_tensor(tensor, versioned);
    return capsule;
}

/* The tensor, whose deleter is now the caller's to call; NULL unless it is an unused capsule of that kind. */
void *capsule_take(PyObject *capsule, int32_t versioned) {
    void *tensor = NULL;
    if (PyCapsule_IsValid(capsule, KINDS[versioned].name)) {
        tensor = PyCapsule_GetPointer(capsule, KINDS[versioned].name);
        PyCapsule_SetName(capsule, KINDS[versioned].used_name);
    }
    return tensor;
}
