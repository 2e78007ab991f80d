/* What we have read of a JVM's code. It serves the walker, and names the frames of a blob. */
#pragma once

#include "runtime/jvm/methods.h"
#include "runtime/jvm/walker.h"

struct jvm_code_cache;

/* `runtime` must outlive it. */
struct jvm_code_cache *jvm_code_cache_create(const struct jvm_runtime *runtime);
void jvm_code_cache_destroy(struct jvm_code_cache *cache);

/* For a copy that was made at `time`. What it gave for earlier ones is void. */
struct jvm_code_source jvm_code_cache_open(struct jvm_code_cache *cache, uint64_t time);

/* Call between the walk and naming its frames. Returns whether code may have been replaced since
 * the copy. */
bool jvm_code_cache_close(struct jvm_code_cache *cache);

/* Call when the tables have been emptied. */
void jvm_code_cache_forget_names(struct jvm_code_cache *cache);

typedef VECTOR(frame_id) frame_list;

/* Appends what an interpreted frame or a blob's stands for, the innermost inlined call first.
 * `is_still` says that the thread has not left the frame, whose code therefore cannot have been
 * replaced. */
void jvm_code_cache_name(struct jvm_code_cache *cache, const struct jvm_frame *frame, bool is_still,
                         struct tables *tables, frame_list *frames);
