# What `cmake --install` writes. Its files find each other by relative paths, so the tree may move.
if(SKBUILD)
  return()
endif()
include(CMakePackageConfigHelpers)

set(siblings ${programs})
list(REMOVE_ITEM siblings mqgnn)
install(TARGETS ${siblings} DESTINATION bin)
install(TARGETS mqgnn_compute DESTINATION lib)
install(TARGETS mqgnn mqgnn_reader EXPORT mqgnn RUNTIME DESTINATION bin LIBRARY DESTINATION lib
        FILE_SET HEADERS DESTINATION include)

install(EXPORT mqgnn NAMESPACE mqgnn:: FILE mqgnnConfig.cmake DESTINATION lib/cmake/mqgnn)
write_basic_package_version_file(mqgnnConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/mqgnnConfigVersion.cmake DESTINATION lib/cmake/mqgnn)

install(FILES launcher/completion.bash DESTINATION share/bash-completion/completions RENAME mqgnn)
install(FILES model_server/openapi.json DESTINATION share/mqgnn)
install(DIRECTORY deploy/ DESTINATION share/mqgnn/deploy PATTERN conda EXCLUDE PATTERN docker EXCLUDE)
install(FILES CHANGELOG.md README.md DESTINATION share/doc/mqgnn)
install(DIRECTORY docs DESTINATION share/doc/mqgnn PATTERN __pycache__ EXCLUDE)
