#include "formats/memory_report.h"

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"

static void write_number(struct json_writer *json, const char *key, int64_t value)
{
    if (value < 0)
        json_null(json_key(json, key));
    else
        json_integer(json_key(json, key), value);
}

static void write_stack(struct json_writer *json, const char *key, const char *stack)
{
    if (!stack) {
        json_null(json_key(json, key));
        return;
    }
    SCOPED_FREE char *copy = heap_copy_string(stack);
    json_begin_array(json_key(json, key));
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));)
        json_string(json, line);
    json_end_array(json);
}

static void write_levels(struct json_writer *json, const char *key, const int64_t *levels)
{
    json_begin_object(json_key(json, key));
    for (enum memory_kind kind = 0; kind < MEMORY_KINDS; kind++)
        write_number(json, memory_kind_key(kind), levels[kind]);
    json_end_object(json);
}

static void write_lists(struct json_writer *json, const struct oom_case *it)
{
    json_begin_array(json_key(json, "processes"));
    for (size_t i = 0; i < OOM_CASE_HOLDERS && it->holders[i].pid >= 0; i++) {
        json_begin_object(json);
        write_number(json, "pid", it->holders[i].pid);
        json_string(json_key(json, "command"), it->holders[i].command);
        write_number(json, "bytes", it->holders[i].bytes);
        json_end_object(json);
    }
    json_end_array(json);
    json_begin_array(json_key(json, "files"));
    for (size_t i = 0; i < OOM_CASE_FILES && it->files[i].path; i++) {
        json_begin_object(json);
        json_string(json_key(json, "path"), it->files[i].path);
        write_number(json, "bytes", it->files[i].bytes);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_allocations(struct json_writer *json, const struct oom_case *it)
{
    json_begin_array(json_key(json, "allocations"));
    for (size_t i = 0; i < OOM_CASE_ALLOCATIONS && it->allocations[i].stack; i++) {
        json_begin_object(json);
        write_number(json, "bytes", it->allocations[i].bytes);
        write_number(json, "untouched_bytes", it->allocations[i].untouched);
        json_boolean(json_key(json, "estimated"), it->are_estimated);
        write_stack(json, "stack", it->allocations[i].stack);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_kill(struct json_writer *json, const struct tables *tables,
                       const struct oom_case *it)
{
    json_begin_object(json);
    const char *recording = tables_label(tables, it->labels, LABEL_RECORDING);
    if (recording)
        json_string(json_key(json, "recording"), recording);
    json_number(json_key(json, "seconds"), clock_seconds(it->time));
    json_boolean(json_key(json, "inferred"), it->is_inferred);
    json_boolean(json_key(json, "at_limit"), it->is_at_limit);
    json_boolean(json_key(json, "whole_container"), it->is_group);
    write_number(json, "victim_pid", it->victim.pid);
    json_string(json_key(json, "victim_command"), it->victim.command);
    write_number(json, "culprit_pid", it->culprit.pid);
    json_string(json_key(json, "culprit_command"), it->culprit.command);
    write_number(json, "culprit_bytes", it->culprit.bytes);
    json_string(json_key(json, "cause"), it->cause);
    if (it->phase)
        json_string(json_key(json, "phase"), it->phase);
    write_stack(json, "stack", oom_case_stack(it));
    write_stack(json, "growth_stack", it->growth_stack);
    write_number(json, "growth_bytes", it->growth_bytes);
    write_stack(json, "origin_stack", it->origin);
    write_stack(json, "victim_stack", it->victim.stack);
    write_stack(json, "culprit_stack", it->culprit.stack);
    write_levels(json, "levels", it->levels);
    write_lists(json, it);
    write_allocations(json, it);
    json_end_object(json);
}

void memory_report_write_json(struct json_writer *json, const struct aggregate *aggregate)
{
    const struct memory_summary *memory = &aggregate->summary.memory;
    const struct part_memory *largest = memory_summary_largest(memory);
    if (!largest && !memory->kills.count) {
        json_null(json);
        return;
    }
    json_begin_object(json);
    write_number(json, "limit_bytes", largest ? largest->limit : NOT_MEASURED);
    write_levels(json, "peak", largest ? largest->peaks : oom_case_blank().levels);
    write_number(json, "peak_pressure_percent", largest ? largest->peak_pressure : NOT_MEASURED);
    write_number(json, "suggested_limit_bytes", memory_report_suggested_limit(&aggregate->summary));
    json_begin_array(json_key(json, "oom_kills"));
    VECTOR_EACH (kill, &memory->kills)
        write_kill(json, &aggregate->tables, kill);
    json_end_array(json);
    json_end_object(json);
}
