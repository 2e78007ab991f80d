#include "runtime/jvm/layout.h"

#include <xxhash.h>

#include "base/map.h"
#include "base/scope.h"
#include "base/vector.h"

enum {
    ENTRY_LIMIT = 8192,
    NAME_SIZE = 128,
};

/* A member has the value of the first of its names that the JVM lists. */
struct wanted {
    size_t member;
    enum {
        OPTIONAL,
        NEEDED,
        OR_NEXT, /* Either this or the next is needed. */
    } need;
    const char *names[3];
};

#define AT(member) offsetof(struct jvm_layout, member)

/* Where there are several names, the oldest is first. */
static const struct wanted wanted[] = {
    {AT(description), OPTIONAL, {"Abstract_VM_Version::_s_internal_vm_info_string"}},
    {AT(major_version), NEEDED, {"Abstract_VM_Version::_vm_major_version"}},
    {AT(thread_count), NEEDED, {"Threads::_number_of_threads"}},
    {AT(flags), NEEDED, {"Flag::flags", "JVMFlag::flags"}},
    {AT(flag_count), NEEDED, {"Flag::numFlags", "JVMFlag::numFlags"}},
    {AT(flag_size), NEEDED, {"Flag", "JVMFlag"}},
    {AT(flag_name), NEEDED, {"Flag::_name", "JVMFlag::_name"}},
    {AT(flag_address), NEEDED, {"Flag::_addr", "JVMFlag::_addr"}},

    {AT(heap), NEEDED, {"Universe::_collectedHeap"}},
    {AT(heap_collections), NEEDED, {"CollectedHeap::_total_collections"}},
    {AT(counters), OPTIONAL, {"PerfMemory::_prologue"}},
    {AT(counters_first), OPTIONAL, {"PerfDataPrologue::entry_offset"}},
    {AT(counters_count), OPTIONAL, {"PerfDataPrologue::num_entries"}},
    {AT(counter_size), OPTIONAL, {"PerfDataEntry::entry_length"}},
    {AT(counter_name), OPTIONAL, {"PerfDataEntry::name_offset"}},
    {AT(counter_value), OPTIONAL, {"PerfDataEntry::data_offset"}},

    {AT(code_heap), OR_NEXT, {"CodeCache::_heap"}},
    {AT(code_heaps), OPTIONAL, {"CodeCache::_heaps"}},
    {AT(list_length), NEEDED, {"GenericGrowableArray::_len", "GrowableArrayBase::_len"}},
    {AT(list_items), NEEDED, {"GrowableArray<int>::_data"}},
    {AT(heap_memory), NEEDED, {"CodeHeap::_memory"}},
    {AT(heap_segment_map), NEEDED, {"CodeHeap::_segmap"}},
    {AT(heap_segment_bits), NEEDED, {"CodeHeap::_log2_segment_size"}},
    {AT(space_start), NEEDED, {"VirtualSpace::_low_boundary"}},
    {AT(space_end), NEEDED, {"VirtualSpace::_high_boundary"}},
    {AT(block_size), NEEDED, {"HeapBlock"}},
    {AT(block_used), NEEDED, {"HeapBlock::Header::_used"}},
    {AT(blob_name), NEEDED, {"CodeBlob::_name"}},
    {AT(blob_size), NEEDED, {"CodeBlob::_size"}},
    {AT(blob_frame_size), NEEDED, {"CodeBlob::_frame_size"}},
    {AT(blob_frame_complete), NEEDED, {"CodeBlob::_frame_complete_offset"}},
    {AT(blob_code), OR_NEXT, {"CodeBlob::_code_begin"}},
    {AT(blob_code_offset), OPTIONAL, {"CodeBlob::_code_offset"}},
    {AT(blob_relocation_size), OPTIONAL, {"CodeBlob::_relocation_size"}},
    {AT(compiled_metadata_offset), OR_NEXT, {"nmethod::_metadata_offset"}},
    {AT(blob_mutable_data), OPTIONAL, {"CodeBlob::_mutable_data"}},

    {AT(compiled_size), NEEDED, {"nmethod"}},
    {AT(compiled_method), NEEDED, {"nmethod::_method", "CompiledMethod::_method"}},
    {AT(compiled_id), NEEDED, {"nmethod::_compile_id"}},
    {AT(compiled_original_pc), NEEDED, {"nmethod::_orig_pc_offset"}},
    {AT(compiled_deopt), OPTIONAL, {"CompiledMethod::_deopt_handler_begin"}},
    {AT(compiled_deopt_offset),
     OPTIONAL,
     {"nmethod::_deoptimize_offset", "nmethod::_deopt_handler_offset",
      "nmethod::_deopt_handler_entry_offset"}},
    {AT(compiled_deopt_mh), OPTIONAL, {"CompiledMethod::_deopt_mh_handler_begin"}},
    {AT(compiled_deopt_mh_offset),
     OPTIONAL,
     {"nmethod::_deoptimize_mh_offset", "nmethod::_deopt_mh_handler_offset"}},
    {AT(compiled_scopes), OR_NEXT, {"CompiledMethod::_scopes_data_begin"}},
    {AT(compiled_scopes_offset), OPTIONAL, {"nmethod::_scopes_data_offset"}},
    {AT(compiled_places_offset), NEEDED, {"nmethod::_scopes_pcs_offset"}},
    {AT(compiled_dependencies_offset), OR_NEXT, {"nmethod::_dependencies_offset"}},
    {AT(compiled_immutable_data), OPTIONAL, {"nmethod::_immutable_data"}},
    {AT(place_size), NEEDED, {"PcDesc"}},
    {AT(place_pc), NEEDED, {"PcDesc::_pc_offset"}},
    {AT(place_scope), NEEDED, {"PcDesc::_scope_decode_offset"}},

    {AT(interpreter), NEEDED, {"AbstractInterpreter::_code"}},
    {AT(queue_buffer), NEEDED, {"StubQueue::_stub_buffer"}},
    {AT(queue_end), NEEDED, {"StubQueue::_queue_end"}},
    {AT(codelet_size), NEEDED, {"InterpreterCodelet::_size"}},
    {AT(codelet_description), NEEDED, {"InterpreterCodelet::_description"}},
    {AT(call_stub_return), NEEDED, {"StubRoutines::_call_stub_return_address"}},
    {AT(call_wrapper_slot), OPTIONAL, {"frame::entry_frame_call_wrapper_offset"}},
    {AT(wrapper_anchor), NEEDED, {"JavaCallWrapper::_anchor"}},
    {AT(anchor_sp), NEEDED, {"JavaFrameAnchor::_last_Java_sp"}},
    {AT(anchor_fp), NEEDED, {"JavaFrameAnchor::_last_Java_fp"}},
    {AT(anchor_pc), NEEDED, {"JavaFrameAnchor::_last_Java_pc"}},

    {AT(method_body), NEEDED, {"Method::_constMethod"}},
    {AT(body_size), NEEDED, {"ConstMethod"}},
    {AT(body_words), NEEDED, {"ConstMethod::_constMethod_size"}},
    {AT(body_pool), NEEDED, {"ConstMethod::_constants"}},
    {AT(body_flags), NEEDED, {"ConstMethod::_flags", "ConstMethod::_flags._flags"}},
    {AT(body_code_size), NEEDED, {"ConstMethod::_code_size"}},
    {AT(body_name), NEEDED, {"ConstMethod::_name_index"}},
    {AT(pool_size), NEEDED, {"ConstantPool"}},
    {AT(pool_class), NEEDED, {"ConstantPool::_pool_holder"}},
    {AT(pool_length), NEEDED, {"ConstantPool::_length"}},
    {AT(pool_source_file), OPTIONAL, {"ConstantPool::_source_file_name_index"}},
    {AT(class_source_file), OPTIONAL, {"InstanceKlass::_source_file_name_index"}},
    {AT(class_name), NEEDED, {"Klass::_name"}},
    {AT(symbol_length), NEEDED, {"Symbol::_length"}},
    {AT(symbol_text), NEEDED, {"Symbol::_body"}},

    /* Without the rest, threads have just the kernel's names. */
    {AT(class_super), OPTIONAL, {"Klass::_super"}},
    {AT(class_pool), OPTIONAL, {"InstanceKlass::_constants"}},
    {AT(class_fields), OPTIONAL, {"InstanceKlass::_fields"}},
    {AT(class_field_count), OPTIONAL, {"InstanceKlass::_java_fields_count"}},
    {AT(class_field_stream), OPTIONAL, {"InstanceKlass::_fieldinfo_stream"}},
    {AT(first_thread), OPTIONAL, {"Threads::_thread_list"}},
    {AT(next_thread), OPTIONAL, {"JavaThread::_next"}},
    {AT(thread_list), OPTIONAL, {"ThreadsSMRSupport::_java_thread_list"}},
    {AT(threads_length), OPTIONAL, {"ThreadsList::_length"}},
    {AT(threads_items), OPTIONAL, {"ThreadsList::_threads"}},
    {AT(thread_object), OPTIONAL, {"JavaThread::_threadObj"}},
    {AT(thread_anchor), OPTIONAL, {"JavaThread::_anchor"}},
    {AT(thread_os), OPTIONAL, {"JavaThread::_osthread", "Thread::_osthread"}},
    {AT(os_thread_id), OPTIONAL, {"OSThread::_thread_id"}},
    {AT(handle_slot), OPTIONAL, {"OopHandle::_obj"}},
    {AT(string_class),
     OPTIONAL,
     {"SystemDictionary::_well_known_klasses[SystemDictionary::String_klass_knum]",
      "vmClasses::_klasses[static_cast<int>(vmClassID::String_klass_knum)]"}},
    {AT(object_class), OPTIONAL, {"oopDesc::_metadata._klass"}},
    {AT(oop_base),
     OPTIONAL,
     {"Universe::_narrow_oop._base", "CompressedOops::_narrow_oop._base", "CompressedOops::_base"}},
    {AT(oop_shift),
     OPTIONAL,
     {"Universe::_narrow_oop._shift", "CompressedOops::_narrow_oop._shift",
      "CompressedOops::_shift"}},
    {AT(class_base),
     OPTIONAL,
     {"Universe::_narrow_klass._base", "CompressedKlassPointers::_narrow_klass._base",
      "CompressedKlassPointers::_base"}},
    {AT(class_shift),
     OPTIONAL,
     {"Universe::_narrow_klass._shift", "CompressedKlassPointers::_narrow_klass._shift",
      "CompressedKlassPointers::_shift"}},
    {AT(compact_class_shift), OPTIONAL, {"markWord::klass_shift"}},
};

/* All that the tables list. */
struct listing {
    const struct loaded_image *image;
    struct map index; /* By the hash of a name, to an index in `values`, plus 1. */
    VECTOR(uint64_t) values;
};

static void listing_deinit(struct listing *listing)
{
    map_deinit(&listing->index);
    VECTOR_DEINIT(&listing->values);
}

static void list(struct listing *listing, const char *name, uint64_t value)
{
    VECTOR_PUSH(&listing->values, value);
    map_set(&listing->index, XXH3_64bits(name, strlen(name)), (uint32_t)listing->values.count);
}

/* The tables describe their own entries, in variables such as gHotSpotVMTypeEntrySizeOffset. */
static uint64_t exported(const struct listing *listing, const char *table, const char *suffix)
{
    char name[NAME_SIZE];
    snprintf(name, sizeof name, "gHotSpotVM%s%s", table, suffix);
    return memory_pointer(listing->image->memory, loaded_image_symbol(listing->image, name));
}

static bool read_name(const struct memory *memory, uint64_t slot, char name[static NAME_SIZE])
{
    memory_string(memory, memory_pointer(memory, slot), name, NAME_SIZE);
    return *name;
}

static void list_fields(struct listing *listing)
{
    const struct memory *memory = listing->image->memory;
    uint64_t stride = exported(listing, "Struct", "EntryArrayStride");
    uint64_t type_at = exported(listing, "Struct", "EntryTypeNameOffset");
    uint64_t field_at = exported(listing, "Struct", "EntryFieldNameOffset");
    uint64_t static_at = exported(listing, "Struct", "EntryIsStaticOffset");
    uint64_t offset_at = exported(listing, "Struct", "EntryOffsetOffset");
    uint64_t address_at = exported(listing, "Struct", "EntryAddressOffset");
    uint64_t entry = exported(listing, "Struct", "s");
    char type[NAME_SIZE];
    char field[NAME_SIZE];
    for (size_t i = 0; i < ENTRY_LIMIT && read_name(memory, entry + type_at, type) &&
                       read_name(memory, entry + field_at, field);
         i++, entry += stride) {
        char name[2 * NAME_SIZE + 2];
        snprintf(name, sizeof name, "%s::%s", type, field);
        bool is_static = memory_field(memory, entry + static_at, sizeof(int32_t));
        list(listing, name, memory_pointer(memory, entry + (is_static ? address_at : offset_at)));
    }
}

/* Sizes and constants. Both are small, and some constants are negative. */
static void list_numbers(struct listing *listing, const char *table, const char *name_offset,
                         const char *value_offset)
{
    const struct memory *memory = listing->image->memory;
    uint64_t stride = exported(listing, table, "EntryArrayStride");
    uint64_t name_at = exported(listing, table, name_offset);
    uint64_t value_at = exported(listing, table, value_offset);
    uint64_t entry = exported(listing, table, "s");
    char name[NAME_SIZE];
    for (size_t i = 0; i < ENTRY_LIMIT && read_name(memory, entry + name_at, name);
         i++, entry += stride)
        list(listing, name,
             (uint64_t)(int32_t)memory_field(memory, entry + value_at, sizeof(int32_t)));
}

static uint64_t look_up(const struct listing *listing, const struct wanted *item)
{
    for (size_t i = 0; i < ARRAY_LENGTH(item->names) && item->names[i]; i++) {
        uint32_t number =
            map_get(&listing->index, XXH3_64bits(item->names[i], strlen(item->names[i])));
        if (number)
            return listing->values.items[number - 1];
    }
    return JVM_ABSENT;
}

enum jvm_layout_result jvm_layout_read(struct jvm_layout *layout, const struct loaded_image *libjvm,
                                       const char **lacking)
{
    SCOPED(listing_deinit) struct listing listing = {libjvm};
    list_fields(&listing);
    if (!listing.values.count)
        return JVM_LAYOUT_NO_TABLES;
    list_numbers(&listing, "Type", "EntryTypeNameOffset", "EntrySizeOffset");
    list_numbers(&listing, "IntConstant", "EntryNameOffset", "EntryValueOffset");
    list_numbers(&listing, "LongConstant", "EntryNameOffset", "EntryValueOffset");
    *lacking = NULL;
    for (const struct wanted *item = wanted; item < wanted + ARRAY_LENGTH(wanted); item++) {
        uint64_t value = look_up(&listing, item);
        memcpy((char *)layout + item->member, &value, sizeof value);
        if (value == JVM_ABSENT && item->need != OPTIONAL && !*lacking &&
            (item->need == NEEDED || look_up(&listing, item + 1) == JVM_ABSENT))
            *lacking = item->names[0];
    }
    return *lacking ? JVM_LAYOUT_LACKING : JVM_LAYOUT_READ;
}
