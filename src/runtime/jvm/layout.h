/*
 * Where HotSpot keeps things, from the tables that it exports for its serviceability agent
 * (gHotSpotVMStructs and the like). A member is an offset, a size, or a static field's address.
 */
#pragma once

#include "runtime/native/loaded_image.h"

#define JVM_ABSENT UINT64_MAX

struct jvm_layout {
    uint64_t description, major_version, thread_count;
    uint64_t flags, flag_count, flag_size, flag_name, flag_address;

    uint64_t heap, heap_collections;
    uint64_t counters, counters_first, counters_count, counter_size, counter_name, counter_value;

    uint64_t code_heap, code_heaps, list_length, list_items;
    uint64_t heap_memory, heap_segment_map, heap_segment_bits, space_start, space_end;
    uint64_t block_size, block_used;
    uint64_t blob_name, blob_size, blob_frame_size, blob_frame_complete;
    uint64_t blob_code, blob_code_offset, blob_mutable_data, blob_relocation_size;

    uint64_t compiled_size, compiled_method, compiled_id, compiled_original_pc;
    uint64_t compiled_deopt, compiled_deopt_offset, compiled_deopt_mh, compiled_deopt_mh_offset;
    uint64_t compiled_immutable_data, compiled_scopes, compiled_scopes_offset;
    uint64_t compiled_places_offset, compiled_dependencies_offset, compiled_metadata_offset;
    uint64_t place_size, place_pc, place_scope;

    uint64_t interpreter, queue_buffer, queue_end, codelet_size, codelet_description;
    uint64_t call_stub_return, call_wrapper_slot, wrapper_anchor, anchor_sp, anchor_fp, anchor_pc;

    uint64_t method_body, body_size, body_words, body_pool, body_flags, body_code_size, body_name;
    uint64_t pool_size, pool_class, pool_length, pool_source_file;
    uint64_t class_name, class_super, class_pool, class_source_file;
    uint64_t class_fields, class_field_count, class_field_stream;
    uint64_t symbol_length, symbol_text;

    uint64_t first_thread, next_thread, thread_list, threads_length, threads_items;
    uint64_t thread_object, thread_anchor, thread_os, os_thread_id, handle_slot;
    uint64_t string_class, object_class, oop_base, oop_shift, class_base, class_shift;
    uint64_t compact_class_shift;
};

enum jvm_layout_result {
    JVM_LAYOUT_READ,
    JVM_LAYOUT_NO_TABLES,
    JVM_LAYOUT_LACKING, /* `lacking` names what we cannot do without. */
};

enum jvm_layout_result jvm_layout_read(struct jvm_layout *layout, const struct loaded_image *libjvm,
                                       const char **lacking);
