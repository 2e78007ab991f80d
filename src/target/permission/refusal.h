/* Puts a refusal into words: its causes, and its fixes for pods, docker and the machine. */
#pragma once

#include "target/permission/diagnosis.h"
#include "target/permission/rules.h"

/* For a means that was tried, and failed with the errno `number`. */
void refusal_diagnose(const struct situation *situation, enum means means, int number,
                      struct diagnosis *diagnosis);

/*
 * Appends why the process's memory is closed to us, and the fix. It reads a few files in /proc.
 * Returns whether they show a cause; if not, what it appends is a guess.
 */
bool refusal_explain_memory(const struct process *process, struct error *error);
