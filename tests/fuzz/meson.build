# They link only in the build that scripts/fuzz configures. Any other lists them for the linters.
station = declare_dependency(
  link_whole: static_library('station', 'station.c', dependencies: worker, build_by_default: false),
  dependencies: [worker, ring_driver])

fuzz_targets = {
  'control': ['control.c', [], [control, station]],
  'dialogs': ['dialogs.c', [], [client]],
  'export': ['route_file.c', ['-DFILE_NAME="routes.csv"'], [importer, libxml2, unistring]],
  'frames': ['frames.c', [], [relay]],
  'packets': [['packets.c', 'wire.c'], [], [station]],
  'script': ['route_file.c', ['-DFILE_NAME="routes.sql"'], [importer, libxml2, unistring]],
}

foreach name, parts : fuzz_targets
  executable('fuzz_' + name, parts[0], 'random.c', c_args: parts[1], dependencies: parts[2],
             link_args: '-fsanitize=fuzzer', build_by_default: false)
endforeach
