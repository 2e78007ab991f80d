/* A program with Python inside. It runs the source given as its argument. */
#include <Python.h>

int main(int argc, char **argv)
{
    Py_Initialize();
    return argc == 2 ? PyRun_SimpleString(argv[1]) : 2;
}
