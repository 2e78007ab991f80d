# It is loaded into jobs, so it is built the same way whatever the executable's options are. Of the
# other folders' files it keeps only the pure functions that it calls.
alloc_library = shared_module(
  'sidelight-alloc',
  files(
    'exec_hooks.c',
    'heap_hooks.c',
    'images.c',
    'library.c',
    'native_stack.c',
    'new_hooks.c',
    'pages.c',
    'patch.c',
    'python.c',
    'python_objects.c',
    'python_stack.c',
    'ring.c',
    'tracked.c',
    'tracker.c',
    'waiting.c',
    '../base/error.c',
    '../base/reader.c',
    '../runtime/native/eh_frame.c',
    '../runtime/native/loaded_image.c',
    '../runtime/native/registers.c',
    '../runtime/native/unwind_rule.c',
    '../runtime/native/unwinder.c',
    '../runtime/python/code_object.c',
    '../runtime/python/layout.c',
    '../runtime/python/layout_tables.c',
    '../runtime/python/strings.c',
    '../target/memory.c',
  ),
  include_directories: include_directories('..'),
  gnu_symbol_visibility: 'hidden',
  c_args: ['-fno-stack-protector', '-U_FORTIFY_SOURCE', '-U_FILE_OFFSET_BITS', '-ftls-model=initial-exec', '-fasynchronous-unwind-tables']
  + compiler.get_supported_arguments('-mno-outline-atomics', '-Wno-missing-attributes'),
  link_args: [
    '-s',
    '-nostartfiles',
    '-Wl,--gc-sections,-z,now,-z,nodelete,--hash-style=both',
    '-Wl,--push-state,--no-as-needed,-l:libdl.so.2,--pop-state',
  ],
  override_options: ['b_lto=false', 'b_sanitize=none', 'optimization=2'],
)

sources += custom_target(
  'alloc_bytes',
  input: alloc_library,
  output: 'alloc_bytes.c',
  command: [find_program('python3'), embed_object, '@OUTPUT@', '@INPUT@'],
)
