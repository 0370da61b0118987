# The tree can be moved: each part finds the others from its own place.

include(CMakePackageConfigHelpers)

install(TARGETS talweg EXPORT talweg LIBRARY DESTINATION lib INCLUDES DESTINATION include)
install(TARGETS talweg_cli RUNTIME DESTINATION bin)
foreach(module IN ITEMS talweg_arrow talweg_cuda talweg_mpi)
  if(TARGET ${module})
    install(TARGETS ${module} LIBRARY DESTINATION lib)
  endif()
endforeach()

if(SKBUILD)
  install(TARGETS _core LIBRARY DESTINATION .)
  return()
endif()

install(DIRECTORY include/talweg DESTINATION include)
install(FILES LICENSE DESTINATION share/doc/talweg)
install(EXPORT talweg NAMESPACE talweg:: FILE talwegConfig.cmake DESTINATION lib/cmake/talweg)
write_basic_package_version_file(talwegConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/talwegConfigVersion.cmake DESTINATION lib/cmake/talweg)
