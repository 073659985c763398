# Each way in which a project looks for PAPI or LIKWID.
cmake_minimum_required(VERSION 3.16)
project(user C Fortran)

find_library(FOUND papi REQUIRED)
find_path(HEADERS papi.h REQUIRED)
add_executable(release ../release.c)
target_include_directories(release PRIVATE ${HEADERS})
target_link_libraries(release ${FOUND})

find_package(PAPI 7 REQUIRED)
add_executable(fortran faults.f90)
target_link_libraries(fortran PAPI::PAPI)

find_package(likwid REQUIRED)
add_executable(markers markers.c)
target_link_libraries(markers likwid::likwid)
