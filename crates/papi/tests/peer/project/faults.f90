! Counts the page faults of filling 4,096 pages, in a set and in a region.
program faults
  use likwid
  implicit none
  include 'f90papi.h'
  integer :: check = PAPI_VER_CURRENT, set = PAPI_NULL, code
  integer(8) :: values(1)
  character(20) :: name
  real(8), allocatable, volatile :: block(:)

  call PAPIF_library_init(check)
  if (check /= PAPI_VER_CURRENT) error stop 'init'
  call PAPIF_event_code_to_name(PAPI_L1_DCM, name, check)
  if (name /= 'PAPI_L1_DCM') error stop 'name'
  call PAPIF_event_name_to_code(name, code, check)
  if (code /= PAPI_L1_DCM) error stop 'code'
  call PAPIF_create_eventset(set, check)
  call PAPIF_add_named_event(set, 'perf::PAGE-FAULTS   ', check)
  call likwid_markerStartRegion('fill')
  call likwid_markerStopRegion('fill')
  call likwid_markerResetRegion('fill')
  call PAPIF_start(set, check)
  call likwid_markerStartRegion('fill  ')
  allocate (block(512 * 4096))
  block = 1
  call likwid_markerStopRegion('fill')
  call PAPIF_stop(set, values, check)
  ! Huge pages make them fewer.
  if (check /= PAPI_OK .or. values(1) < 8 .or. values(1) > 6000) error stop 'count'
end program
