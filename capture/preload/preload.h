/* A small library that `record --annotate` has the loader put into each process of a job, so that
 * annotation reaches every Python, whatever its path and options.
 *
 *   environment.c   takes the library out of LD_PRELOAD, where the program would see it
 *   exec.c          puts it back for each program that this one starts
 *   python.c        in a Python, loads the recording library as the interpreter starts
 *
 * It is C because the exec functions are variadic, and after a vfork may use only the stack. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

#define EXPORTED __attribute__((visibility("default")))
#define PRELOAD_PREFIX "LD_PRELOAD="
#define ANNOTATE_PREFIX "NVTX_TRACE_ANNOTATE="

/* The path by which the loader found this library. */
const char *own_path(void);

/* What follows `prefix`, which is "NAME=", in a list of variables. NULL if it has none. */
const char *value_in(char *const environment[], const char *prefix);

/* Whether a program that gets this environment belongs to the job, and can load the library.
 * `program` is its path, its name in PATH, or NULL if neither is known. */
bool should_preload(const char *program, char *const environment[]);

/* The bytes that `with_preload` needs. */
size_t room_for(char *const environment[]);

/* Copies the environment into `room`, with the library at the end of LD_PRELOAD. */
char **with_preload(char *const environment[], void *room);
