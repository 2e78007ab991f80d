/* What the path of a Python source file tells by itself. */
#pragma once

#include "base/common.h"

/* What follows the innermost folder that libraries are installed in, or NULL. */
const char *python_below_library_folder(const char *path);

/* Whether it is part of the standard library or of an installed package. */
bool python_is_library(const char *path);
