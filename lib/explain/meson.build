explain = declare_dependency(
  dependencies: [config, jansson],
  link_with: static_library('explain', files('explain.c', 'listener.c', 'question.c', 'words.c'),
                            dependencies: [config, jansson]))
