# What a small C project asks of its system.
AC_INIT([job], [1])
AC_PROG_CC
AC_PROG_AWK
AC_PROG_SED
AC_CHECK_HEADERS([fcntl.h limits.h poll.h sys/mman.h sys/socket.h no/such.h])
AC_CHECK_FUNCS([fork mmap strdup strlcpy pipe2 no_such_function])
AC_CHECK_SIZEOF([long])
AC_CHECK_LIB([m], [sqrt])
AC_TYPE_SIZE_T
AC_OUTPUT
