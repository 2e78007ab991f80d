/* Usage: loads_python [LIBPYTHON CODE | wait] */
#include <dlfcn.h>
#include <unistd.h>

int main(int count, char **arguments)
{
    if (count < 3)
        return count == 2 ? pause() : 0;
    void *python = dlopen(arguments[1], RTLD_NOW | RTLD_LOCAL);
    ((void (*)(void))dlsym(python, "Py_Initialize"))();
    int failed = ((int (*)(const char *))dlsym(python, "PyRun_SimpleString"))(arguments[2]);
    ((void (*)(void))dlsym(python, "Py_Finalize"))();
    return failed || dlclose(python);
}
