// Finding the function that a call would have reached without this library.
#pragma once

// Returns the next definition of a function of libc, or null. It keeps errno.
void *lookup_next(const char *name);

// Returns the definition that the code at `caller` would be bound to, or null. The library that holds
// it then stays loaded, so the result may be cached. It keeps errno.
void *lookup_for_caller(const char *name, const void *caller);
