libraries += [
  dependency('libevent_openssl', static: static),
  dependency('openssl', static: static),
]

sources += files(
  'dialer.c',
  'endpoint.c',
  'http_client.c',
  'http_head.c',
  'http_server.c',
  'loop.c',
  'metrics.c',
  'program_name.c',
  'push_api.c',
  'push_queue.c',
  'push_verdict.c',
  'pusher.c',
  'secret.c',
  'series.c',
  'tls.c',
  'url.c',
)

sources += custom_target(
  'push_proto',
  input: 'push.proto',
  output: ['push.pb-c.c', 'push.pb-c.h'],
  command: [
    find_program('protoc-c', 'protoc'),
    '--proto_path=' + meson.current_source_dir(),
    '--c_out=@OUTDIR@',
    'push.proto',
  ],
)

static_sources = files('no_loading.c')
static_link_arguments = ['-static', '-Wl,--gc-sections']
foreach name : ['dlopen', 'getaddrinfo', 'gethostbyname', 'getprotobynumber', 'getservbyname']
  static_link_arguments += '-Wl,--wrap=' + name
endforeach
