#include "runtime/native/unpacking.h"

#include <libdeflate.h>
#include <lzma.h>
#include <zstd.h>

#include "base/heap.h"

enum {
    COMPRESSED_BY_ZSTD = 2 /* ELFCOMPRESS_ZSTD, which older C libraries lack. */
};

uint64_t unpacked_section_size(struct reader packed)
{
    return reader_field(&packed, offsetof(Elf64_Chdr, ch_size), sizeof(uint64_t));
}

bool unpack_section(struct reader packed, uint8_t *out, size_t length)
{
    uint64_t type = reader_field(&packed, offsetof(Elf64_Chdr, ch_type), sizeof(uint32_t));
    if (!reader_bytes(&packed, sizeof(Elf64_Chdr)))
        return false;
    const uint8_t *stream = packed.data + packed.position;
    if (type == COMPRESSED_BY_ZSTD)
        return ZSTD_decompress(out, length, stream, reader_remaining(&packed)) == length;
    /* It takes a third of zlib's time, and this is much of what a short recording costs us. */
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    bool is_whole = inflater && type == ELFCOMPRESS_ZLIB &&
                    libdeflate_zlib_decompress(inflater, stream, reader_remaining(&packed), out,
                                               length, NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(inflater);
    return is_whole;
}

bool unpack_mini_debug_info(const struct elf_file *file, size_t limit, struct elf_file *inner)
{
    struct reader packed = elf_file_named_contents(file, ".gnu_debugdata");
    if (!packed.length)
        return false;
    /* `xz -9` asks for 65 MiB. Of that, as of `out`, only as much is touched as comes out. */
    uint64_t decoder_limit = 80 * MIB;
    uint8_t *out = heap_resize(NULL, limit, 1);
    size_t consumed = 0, produced = 0;
    if (lzma_stream_buffer_decode(&decoder_limit, 0, NULL, packed.data, &consumed, packed.length,
                                  out, &produced, limit) != LZMA_OK) {
        free(out);
        return false;
    }
    return elf_file_adopt(inner, heap_resize(out, produced, 1), produced);
}
