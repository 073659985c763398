/* PAPI 7.0's interface, as hwtally serves it, and the hwtally_ calls.
 * scripts/papi-header generates this file. */

#ifndef HWTALLY_PAPI_H
#define HWTALLY_PAPI_H

#include <limits.h>
#include <signal.h>
#include <sys/types.h>

#define PAPI_VERSION_NUMBER(a, b, c, d) ((a) << 24 | (b) << 16 | (c) << 8 | (d))
#define PAPI_VERSION_MAJOR(version) ((version) >> 24 & 0xff)
#define PAPI_VERSION_MINOR(version) ((version) >> 16 & 0xff)
#define PAPI_VERSION_REVISION(version) ((version) >> 8 & 0xff)
#define PAPI_VERSION_INCREMENT(version) ((version) & 0xff)
#define IS_NATIVE(event) (((int)(event) & PAPI_UE_MASK) == PAPI_NATIVE_MASK)
#define IS_PRESET(event) (((int)(event) & PAPI_UE_MASK) == PAPI_PRESET_MASK)
#define IS_USER_DEFINED(event) (((int)(event) & PAPI_UE_MASK) == PAPI_UE_MASK)
#define PAPI_MH_CACHE_TYPE(type) ((type) & 0xf)
#define PAPI_MH_CACHE_WRITE_POLICY(type) ((type) & 0xf0)
#define PAPI_MH_CACHE_REPLACEMENT_POLICY(type) ((type) & 0xf00)
#define PAPI_MH_CACHE_ALLOCATION_POLICY(type) ((type) & 0xf0000)
#define PAPI_COMPONENT_INDEX(event) PAPI_get_event_component(event)
#define PAPI_descr_error(code) PAPI_strerror(code)
#define long_long long long
#define u_long_long unsigned long long

#define PAPI_L1_DCM (PAPI_PRESET_MASK | 0) /* Data accesses that miss the first-level cache */
#define PAPI_L1_ICM (PAPI_PRESET_MASK | 1) /* Instruction fetches that miss the first-level cache */
#define PAPI_L2_DCM (PAPI_PRESET_MASK | 2) /* Data accesses that miss the second-level cache */
#define PAPI_L2_ICM (PAPI_PRESET_MASK | 3) /* Instruction fetches that miss the second-level cache */
#define PAPI_L3_DCM (PAPI_PRESET_MASK | 4) /* Data accesses that miss the third-level cache */
#define PAPI_L3_ICM (PAPI_PRESET_MASK | 5) /* Instruction fetches that miss the third-level cache */
#define PAPI_L1_TCM (PAPI_PRESET_MASK | 6) /* Misses of both first-level caches together */
#define PAPI_L2_TCM (PAPI_PRESET_MASK | 7) /* Misses of the second-level cache, for data or code */
#define PAPI_L3_TCM (PAPI_PRESET_MASK | 8) /* Misses of the third-level cache, for data or code */
#define PAPI_CA_SNP (PAPI_PRESET_MASK | 9) /* Snoops: checks of whether a cache holds a line that another wants */
#define PAPI_CA_SHR (PAPI_PRESET_MASK | 10) /* Requests that concern a line which several caches hold */
#define PAPI_CA_CLN (PAPI_PRESET_MASK | 11) /* Requests to own a line that no cache has modified */
#define PAPI_CA_INV (PAPI_PRESET_MASK | 12) /* Requests that make other caches drop a line */
#define PAPI_CA_ITV (PAPI_PRESET_MASK | 13) /* Requests that another core's cache has to answer */
#define PAPI_L3_LDM (PAPI_PRESET_MASK | 14) /* Loads that miss the third-level cache */
#define PAPI_L3_STM (PAPI_PRESET_MASK | 15) /* Stores that miss the third-level cache */
#define PAPI_BRU_IDL (PAPI_PRESET_MASK | 16) /* Cycles with no work for the branch units */
#define PAPI_FXU_IDL (PAPI_PRESET_MASK | 17) /* Cycles with no work for the integer units */
#define PAPI_FPU_IDL (PAPI_PRESET_MASK | 18) /* Cycles with no work for the floating-point units */
#define PAPI_LSU_IDL (PAPI_PRESET_MASK | 19) /* Cycles with no work for the load and store units */
#define PAPI_TLB_DM (PAPI_PRESET_MASK | 20) /* Data accesses that miss the TLB */
#define PAPI_TLB_IM (PAPI_PRESET_MASK | 21) /* Instruction fetches that miss the TLB */
#define PAPI_TLB_TL (PAPI_PRESET_MASK | 22) /* Misses of the TLBs, for data or code */
#define PAPI_L1_LDM (PAPI_PRESET_MASK | 23) /* Loads that miss the first-level cache */
#define PAPI_L1_STM (PAPI_PRESET_MASK | 24) /* Stores that miss the first-level cache */
#define PAPI_L2_LDM (PAPI_PRESET_MASK | 25) /* Loads that miss the second-level cache */
#define PAPI_L2_STM (PAPI_PRESET_MASK | 26) /* Stores that miss the second-level cache */
#define PAPI_BTAC_M (PAPI_PRESET_MASK | 27) /* Branches whose target the predictor did not hold */
#define PAPI_PRF_DM (PAPI_PRESET_MASK | 28) /* Data prefetches that miss the cache */
#define PAPI_L3_DCH (PAPI_PRESET_MASK | 29) /* Data accesses that hit the third-level cache */
#define PAPI_TLB_SD (PAPI_PRESET_MASK | 30) /* TLB entries dropped at another processor's request */
#define PAPI_CSR_FAL (PAPI_PRESET_MASK | 31) /* Conditional stores that fail */
#define PAPI_CSR_SUC (PAPI_PRESET_MASK | 32) /* Conditional stores that succeed */
#define PAPI_CSR_TOT (PAPI_PRESET_MASK | 33) /* Conditional stores, whatever their outcome */
#define PAPI_MEM_SCY (PAPI_PRESET_MASK | 34) /* Cycles held up by memory, for reads or writes */
#define PAPI_MEM_RCY (PAPI_PRESET_MASK | 35) /* Cycles held up by reads from memory */
#define PAPI_MEM_WCY (PAPI_PRESET_MASK | 36) /* Cycles held up by writes to memory */
#define PAPI_STL_ICY (PAPI_PRESET_MASK | 37) /* Cycles in which nothing is issued */
#define PAPI_FUL_ICY (PAPI_PRESET_MASK | 38) /* Cycles in which the core issues all that it can */
#define PAPI_STL_CCY (PAPI_PRESET_MASK | 39) /* Cycles in which nothing retires */
#define PAPI_FUL_CCY (PAPI_PRESET_MASK | 40) /* Cycles in which the core retires all that it can */
#define PAPI_HW_INT (PAPI_PRESET_MASK | 41) /* Interrupts taken from devices and timers */
#define PAPI_BR_UCN (PAPI_PRESET_MASK | 42) /* Branches that have no condition, calls and returns among them */
#define PAPI_BR_CN (PAPI_PRESET_MASK | 43) /* Branches that have a condition */
#define PAPI_BR_TKN (PAPI_PRESET_MASK | 44) /* Conditional branches that jump */
#define PAPI_BR_NTK (PAPI_PRESET_MASK | 45) /* Conditional branches that fall through */
#define PAPI_BR_MSP (PAPI_PRESET_MASK | 46) /* Conditional branches that were predicted wrongly */
#define PAPI_BR_PRC (PAPI_PRESET_MASK | 47) /* Conditional branches that were predicted rightly */
#define PAPI_FMA_INS (PAPI_PRESET_MASK | 48) /* Instructions that multiply and add in one step */
#define PAPI_TOT_IIS (PAPI_PRESET_MASK | 49) /* Instructions sent on to execute, whether or not they retire */
#define PAPI_TOT_INS (PAPI_PRESET_MASK | 50) /* Instructions that retire */
#define PAPI_INT_INS (PAPI_PRESET_MASK | 51) /* Instructions on integers */
#define PAPI_FP_INS (PAPI_PRESET_MASK | 52) /* Instructions on floating-point numbers */
#define PAPI_LD_INS (PAPI_PRESET_MASK | 53) /* Reads of memory by instructions */
#define PAPI_SR_INS (PAPI_PRESET_MASK | 54) /* Writes to memory by instructions */
#define PAPI_BR_INS (PAPI_PRESET_MASK | 55) /* Branches of every kind */
#define PAPI_VEC_INS (PAPI_PRESET_MASK | 56) /* Instructions that work on several lanes at once */
#define PAPI_RES_STL (PAPI_PRESET_MASK | 57) /* Cycles held up because some part of the core is full or busy */
#define PAPI_FP_STAL (PAPI_PRESET_MASK | 58) /* Cycles held up by the floating-point units */
#define PAPI_TOT_CYC (PAPI_PRESET_MASK | 59) /* Cycles of the core's clock while it runs */
#define PAPI_LST_INS (PAPI_PRESET_MASK | 60) /* Loads and stores together */
#define PAPI_SYC_INS (PAPI_PRESET_MASK | 61) /* Barriers and other instructions that order memory */
#define PAPI_L1_DCH (PAPI_PRESET_MASK | 62) /* Data accesses that hit the first-level cache */
#define PAPI_L2_DCH (PAPI_PRESET_MASK | 63) /* Data accesses that hit the second-level cache */
#define PAPI_L1_DCA (PAPI_PRESET_MASK | 64) /* Data accesses that reach the first-level cache */
#define PAPI_L2_DCA (PAPI_PRESET_MASK | 65) /* Data accesses that reach the second-level cache */
#define PAPI_L3_DCA (PAPI_PRESET_MASK | 66) /* Data accesses that reach the third-level cache */
#define PAPI_L1_DCR (PAPI_PRESET_MASK | 67) /* Reads of data from the first-level cache */
#define PAPI_L2_DCR (PAPI_PRESET_MASK | 68) /* Reads of data from the second-level cache */
#define PAPI_L3_DCR (PAPI_PRESET_MASK | 69) /* Reads of data from the third-level cache */
#define PAPI_L1_DCW (PAPI_PRESET_MASK | 70) /* Writes of data to the first-level cache */
#define PAPI_L2_DCW (PAPI_PRESET_MASK | 71) /* Writes of data to the second-level cache */
#define PAPI_L3_DCW (PAPI_PRESET_MASK | 72) /* Writes of data to the third-level cache */
#define PAPI_L1_ICH (PAPI_PRESET_MASK | 73) /* Instruction fetches that hit the first-level cache */
#define PAPI_L2_ICH (PAPI_PRESET_MASK | 74) /* Instruction fetches that hit the second-level cache */
#define PAPI_L3_ICH (PAPI_PRESET_MASK | 75) /* Instruction fetches that hit the third-level cache */
#define PAPI_L1_ICA (PAPI_PRESET_MASK | 76) /* Instruction fetches that reach the first-level cache */
#define PAPI_L2_ICA (PAPI_PRESET_MASK | 77) /* Instruction fetches that reach the second-level cache */
#define PAPI_L3_ICA (PAPI_PRESET_MASK | 78) /* Instruction fetches that reach the third-level cache */
#define PAPI_L1_ICR (PAPI_PRESET_MASK | 79) /* Reads of code from the first-level cache */
#define PAPI_L2_ICR (PAPI_PRESET_MASK | 80) /* Reads of code from the second-level cache */
#define PAPI_L3_ICR (PAPI_PRESET_MASK | 81) /* Reads of code from the third-level cache */
#define PAPI_L1_ICW (PAPI_PRESET_MASK | 82) /* Writes of code to the first-level cache */
#define PAPI_L2_ICW (PAPI_PRESET_MASK | 83) /* Writes of code to the second-level cache */
#define PAPI_L3_ICW (PAPI_PRESET_MASK | 84) /* Writes of code to the third-level cache */
#define PAPI_L1_TCH (PAPI_PRESET_MASK | 85) /* Hits of both first-level caches together */
#define PAPI_L2_TCH (PAPI_PRESET_MASK | 86) /* Hits of the second-level cache, for data or code */
#define PAPI_L3_TCH (PAPI_PRESET_MASK | 87) /* Hits of the third-level cache, for data or code */
#define PAPI_L1_TCA (PAPI_PRESET_MASK | 88) /* Accesses to both first-level caches together */
#define PAPI_L2_TCA (PAPI_PRESET_MASK | 89) /* Accesses to the second-level cache, for data or code */
#define PAPI_L3_TCA (PAPI_PRESET_MASK | 90) /* Accesses to the third-level cache, for data or code */
#define PAPI_L1_TCR (PAPI_PRESET_MASK | 91) /* Reads from both first-level caches together */
#define PAPI_L2_TCR (PAPI_PRESET_MASK | 92) /* Reads from the second-level cache, of data or code */
#define PAPI_L3_TCR (PAPI_PRESET_MASK | 93) /* Reads from the third-level cache, of data or code */
#define PAPI_L1_TCW (PAPI_PRESET_MASK | 94) /* Writes to both first-level caches together */
#define PAPI_L2_TCW (PAPI_PRESET_MASK | 95) /* Writes to the second-level cache, of data or code */
#define PAPI_L3_TCW (PAPI_PRESET_MASK | 96) /* Writes to the third-level cache, of data or code */
#define PAPI_FML_INS (PAPI_PRESET_MASK | 97) /* Instructions that multiply floating-point numbers */
#define PAPI_FAD_INS (PAPI_PRESET_MASK | 98) /* Instructions that add or subtract floating-point numbers */
#define PAPI_FDV_INS (PAPI_PRESET_MASK | 99) /* Instructions that divide floating-point numbers */
#define PAPI_FSQ_INS (PAPI_PRESET_MASK | 100) /* Instructions that take a square root */
#define PAPI_FNV_INS (PAPI_PRESET_MASK | 101) /* Instructions that take a reciprocal */
#define PAPI_FP_OPS (PAPI_PRESET_MASK | 102) /* Floating-point operations, each lane counted */
#define PAPI_SP_OPS (PAPI_PRESET_MASK | 103) /* Operations on 32-bit floats, each lane counted */
#define PAPI_DP_OPS (PAPI_PRESET_MASK | 104) /* Operations on 64-bit floats, each lane counted */
#define PAPI_VEC_SP (PAPI_PRESET_MASK | 105) /* Vector instructions on 32-bit floats */
#define PAPI_VEC_DP (PAPI_PRESET_MASK | 106) /* Vector instructions on 64-bit floats */
#define PAPI_REF_CYC (PAPI_PRESET_MASK | 107) /* Ticks of a clock of constant rate while the core runs */
#define PAPI_END (PAPI_PRESET_MASK | 108)
#define PAPI_VERSION 117440512
#define PAPI_VER_CURRENT 117440512
#define PAPI_OK 0
#define PAPI_EINVAL -1
#define PAPI_ENOMEM -2
#define PAPI_ESYS -3
#define PAPI_ECMP -4
#define PAPI_ESBSTR -4
#define PAPI_ECLOST -5
#define PAPI_EBUG -6
#define PAPI_ENOEVNT -7
#define PAPI_ECNFLCT -8
#define PAPI_ENOTRUN -9
#define PAPI_EISRUN -10
#define PAPI_ENOEVST -11
#define PAPI_ENOTPRESET -12
#define PAPI_ENOCNTR -13
#define PAPI_EMISC -14
#define PAPI_EPERM -15
#define PAPI_ENOINIT -16
#define PAPI_ENOCMP -17
#define PAPI_ENOSUPP -18
#define PAPI_ENOIMPL -19
#define PAPI_EBUF -20
#define PAPI_EINVAL_DOM -21
#define PAPI_EATTR -22
#define PAPI_ECOUNT -23
#define PAPI_ECOMBO -24
#define PAPI_ECMP_DISABLED -25
#define PAPI_EDELAY_INIT -26
#define PAPI_EMULPASS -27
#define PAPI_NUM_ERRORS 28
#define PAPI_NOT_INITED 0
#define PAPI_LOW_LEVEL_INITED 1
#define PAPI_HIGH_LEVEL_INITED 2
#define PAPI_THREAD_LEVEL_INITED 4
#define PAPI_NULL -1
#define PAPI_DOM_USER 1
#define PAPI_DOM_MIN 1
#define PAPI_DOM_KERNEL 2
#define PAPI_DOM_OTHER 4
#define PAPI_DOM_SUPERVISOR 8
#define PAPI_DOM_ALL 15
#define PAPI_DOM_MAX 15
#define PAPI_DOM_HWSPEC (-2147483647 - 1)
#define PAPI_USR1_TLS 0
#define PAPI_USR2_TLS 1
#define PAPI_TLS_HIGH_LEVEL 2
#define PAPI_NUM_TLS 3
#define PAPI_TLS_USR1 0
#define PAPI_TLS_USR2 1
#define PAPI_TLS_NUM 3
#define PAPI_TLS_ALL_THREADS 16
#define PAPI_USR1_LOCK 0
#define PAPI_USR2_LOCK 1
#define PAPI_NUM_LOCK 2
#define PAPI_LOCK_USR1 0
#define PAPI_LOCK_USR2 1
#define PAPI_LOCK_NUM 2
#define PAPI_GRN_THR 1
#define PAPI_GRN_MIN 1
#define PAPI_GRN_PROC 2
#define PAPI_GRN_PROCG 4
#define PAPI_GRN_SYS 8
#define PAPI_GRN_SYS_CPU 16
#define PAPI_GRN_MAX 16
#define PAPI_STOPPED 1
#define PAPI_RUNNING 2
#define PAPI_PAUSED 4
#define PAPI_NOT_INIT 8
#define PAPI_OVERFLOWING 16
#define PAPI_PROFILING 32
#define PAPI_MULTIPLEXING 64
#define PAPI_ATTACHED 128
#define PAPI_CPU_ATTACHED 256
#define PAPI_QUIET 0
#define PAPI_VERB_ECONT 1
#define PAPI_VERB_ESTOP 2
#define PAPI_PROFIL_POSIX 0
#define PAPI_PROFIL_RANDOM 1
#define PAPI_PROFIL_WEIGHTED 2
#define PAPI_PROFIL_COMPRESS 4
#define PAPI_PROFIL_BUCKET_16 8
#define PAPI_PROFIL_BUCKET_32 16
#define PAPI_PROFIL_BUCKET_64 32
#define PAPI_PROFIL_FORCE_SW 64
#define PAPI_PROFIL_DATA_EAR 128
#define PAPI_PROFIL_INST_EAR 256
#define PAPI_PROFIL_BUCKETS 56
#define PAPI_OVERFLOW_FORCE_SW 64
#define PAPI_OVERFLOW_HARDWARE 128
#define PAPI_MULTIPLEX_DEFAULT 0
#define PAPI_MULTIPLEX_FORCE_SW 1
#define PAPI_INHERIT_ALL 1
#define PAPI_INHERIT_NONE 0
#define PAPI_DETACH 1
#define PAPI_DEBUG 2
#define PAPI_MULTIPLEX 3
#define PAPI_DEFDOM 4
#define PAPI_DOMAIN 5
#define PAPI_DEFGRN 6
#define PAPI_GRANUL 7
#define PAPI_DEF_MPX_NS 8
#define PAPI_MAX_MPX_CTRS 11
#define PAPI_PROFIL 12
#define PAPI_PRELOAD 13
#define PAPI_CLOCKRATE 14
#define PAPI_MAX_HWCTRS 15
#define PAPI_HWINFO 16
#define PAPI_EXEINFO 17
#define PAPI_MAX_CPUS 18
#define PAPI_ATTACH 19
#define PAPI_SHLIBINFO 20
#define PAPI_LIB_VERSION 21
#define PAPI_COMPONENTINFO 22
#define PAPI_DATA_ADDRESS 23
#define PAPI_INSTR_ADDRESS 24
#define PAPI_DEF_ITIMER 25
#define PAPI_DEF_ITIMER_NS 26
#define PAPI_CPU_ATTACH 27
#define PAPI_INHERIT 28
#define PAPI_USER_EVENTS_FILE 29
#define PAPI_INIT_SLOTS 64
#define PAPI_MIN_STR_LEN 64
#define PAPI_MAX_STR_LEN 128
#define PAPI_2MAX_STR_LEN 256
#define PAPI_HUGE_STR_LEN 1024
#define PAPI_PMU_MAX 80
#define PAPI_PRESET_MASK (-2147483647 - 1)
#define PAPI_NATIVE_MASK 1073741824
#define PAPI_UE_MASK -1073741824
#define PAPI_PRESET_AND_MASK 2147483647
#define PAPI_NATIVE_AND_MASK -1073741825
#define PAPI_UE_AND_MASK 1073741823
#define PAPI_MAX_PRESET_EVENTS 128
#define PAPI_MAX_USER_EVENTS 50
#define PAPI_VENDOR_UNKNOWN 0
#define PAPI_VENDOR_INTEL 1
#define PAPI_VENDOR_AMD 2
#define PAPI_VENDOR_IBM 3
#define PAPI_VENDOR_CRAY 4
#define PAPI_VENDOR_SUN 5
#define PAPI_VENDOR_FREESCALE 6
#define PAPI_VENDOR_ARM 7
#define PAPI_VENDOR_MIPS 8
#define PAPI_VENDOR_ARM_ARM 65
#define PAPI_VENDOR_ARM_BROADCOM 66
#define PAPI_VENDOR_ARM_CAVIUM 67
#define PAPI_VENDOR_ARM_FUJITSU 70
#define PAPI_VENDOR_ARM_HISILICON 72
#define PAPI_VENDOR_ARM_APM 80
#define PAPI_VENDOR_ARM_QUALCOMM 81
#define PAPI_DERIVED 1
#define PAPI_ENUM_EVENTS 0
#define PAPI_ENUM_FIRST 1
#define PAPI_PRESET_ENUM_AVAIL 2
#define PAPI_PRESET_ENUM_MSC 3
#define PAPI_PRESET_ENUM_INS 4
#define PAPI_PRESET_ENUM_IDL 5
#define PAPI_PRESET_ENUM_BR 6
#define PAPI_PRESET_ENUM_CND 7
#define PAPI_PRESET_ENUM_MEM 8
#define PAPI_PRESET_ENUM_CACH 9
#define PAPI_PRESET_ENUM_L1 10
#define PAPI_PRESET_ENUM_L2 11
#define PAPI_PRESET_ENUM_L3 12
#define PAPI_PRESET_ENUM_TLB 13
#define PAPI_PRESET_ENUM_FP 14
#define PAPI_NTV_ENUM_UMASKS 15
#define PAPI_NTV_ENUM_UMASK_COMBOS 16
#define PAPI_NTV_ENUM_IARR 17
#define PAPI_NTV_ENUM_DARR 18
#define PAPI_NTV_ENUM_OPCM 19
#define PAPI_NTV_ENUM_IEAR 20
#define PAPI_NTV_ENUM_DEAR 21
#define PAPI_NTV_ENUM_GROUPS 22
#define PAPI_ENUM_ALL 0
#define PAPI_PRESET_BIT_MSC 8
#define PAPI_PRESET_BIT_INS 16
#define PAPI_PRESET_BIT_IDL 32
#define PAPI_PRESET_BIT_BR 64
#define PAPI_PRESET_BIT_CND 128
#define PAPI_PRESET_BIT_MEM 256
#define PAPI_PRESET_BIT_CACH 512
#define PAPI_PRESET_BIT_L1 1024
#define PAPI_PRESET_BIT_L2 2048
#define PAPI_PRESET_BIT_L3 4096
#define PAPI_PRESET_BIT_TLB 8192
#define PAPI_PRESET_BIT_FP 16384
#define PAPI_NTV_GROUP_AND_MASK 16711680
#define PAPI_NTV_GROUP_SHIFT 16
#define PAPI_MH_TYPE_EMPTY 0
#define PAPI_MH_TYPE_INST 1
#define PAPI_MH_TYPE_DATA 2
#define PAPI_MH_TYPE_VECTOR 4
#define PAPI_MH_TYPE_TRACE 8
#define PAPI_MH_TYPE_UNIFIED 3
#define PAPI_MH_TYPE_WT 0
#define PAPI_MH_TYPE_WB 16
#define PAPI_MH_TYPE_UNKNOWN 0
#define PAPI_MH_TYPE_LRU 256
#define PAPI_MH_TYPE_PSEUDO_LRU 512
#define PAPI_MH_TYPE_FIFO 1024
#define PAPI_MH_TYPE_TLB 4096
#define PAPI_MH_TYPE_PREF 8192
#define PAPI_MH_TYPE_RD_ALLOC 65536
#define PAPI_MH_TYPE_WR_ALLOC 131072
#define PAPI_MH_TYPE_RW_ALLOC 262144
#define PAPI_MH_MAX_LEVELS 6
#define PAPI_MAX_MEM_HIERARCHY_LEVELS 4
#define PAPI_MAX_INFO_TERMS 12
#define PAPI_LOCATION_CORE 0
#define PAPI_LOCATION_CPU 1
#define PAPI_LOCATION_PACKAGE 2
#define PAPI_LOCATION_UNCORE 3
#define PAPI_DATATYPE_INT64 0
#define PAPI_DATATYPE_UINT64 1
#define PAPI_DATATYPE_FP64 2
#define PAPI_DATATYPE_BIT64 3
#define PAPI_VALUETYPE_RUNNING_SUM 0
#define PAPI_VALUETYPE_ABSOLUTE 1
#define PAPI_TIMESCOPE_SINCE_START 0
#define PAPI_TIMESCOPE_SINCE_LAST 1
#define PAPI_TIMESCOPE_UNTIL_NEXT 2
#define PAPI_TIMESCOPE_POINT 3
#define PAPI_UPDATETYPE_ARBITRARY 0
#define PAPI_UPDATETYPE_PUSH 1
#define PAPI_UPDATETYPE_PULL 2
#define PAPI_UPDATETYPE_FIXEDFREQ 3
#define PAPI_DEV_TYPE_ID__CPU 0
#define PAPI_DEV_TYPE_ID__CUDA 1
#define PAPI_DEV_TYPE_ID__ROCM 2
#define PAPI_DEV_TYPE_ID__MAX_NUM 3
#define PAPI_DEV_TYPE_ENUM__FIRST 0
#define PAPI_DEV_TYPE_ENUM__CPU 1
#define PAPI_DEV_TYPE_ENUM__CUDA 2
#define PAPI_DEV_TYPE_ENUM__ROCM 4
#define PAPI_DEV_TYPE_ENUM__ALL 7
#define PAPI_DEV_TYPE_ATTR__INT_PAPI_ID 0
#define PAPI_DEV_TYPE_ATTR__INT_VENDOR_ID 1
#define PAPI_DEV_TYPE_ATTR__CHAR_NAME 2
#define PAPI_DEV_TYPE_ATTR__INT_COUNT 3
#define PAPI_DEV_TYPE_ATTR__CHAR_STATUS 4
#define PAPI_DEV_ATTR__CPU_CHAR_NAME 0
#define PAPI_DEV_ATTR__CPU_UINT_L1I_CACHE_SIZE 1
#define PAPI_DEV_ATTR__CPU_UINT_L1D_CACHE_SIZE 2
#define PAPI_DEV_ATTR__CPU_UINT_L2U_CACHE_SIZE 3
#define PAPI_DEV_ATTR__CPU_UINT_L3U_CACHE_SIZE 4
#define PAPI_DEV_ATTR__CPU_UINT_L1I_CACHE_LINE_SIZE 5
#define PAPI_DEV_ATTR__CPU_UINT_L1D_CACHE_LINE_SIZE 6
#define PAPI_DEV_ATTR__CPU_UINT_L2U_CACHE_LINE_SIZE 7
#define PAPI_DEV_ATTR__CPU_UINT_L3U_CACHE_LINE_SIZE 8
#define PAPI_DEV_ATTR__CPU_UINT_L1I_CACHE_LINE_COUNT 9
#define PAPI_DEV_ATTR__CPU_UINT_L1D_CACHE_LINE_COUNT 10
#define PAPI_DEV_ATTR__CPU_UINT_L2U_CACHE_LINE_COUNT 11
#define PAPI_DEV_ATTR__CPU_UINT_L3U_CACHE_LINE_COUNT 12
#define PAPI_DEV_ATTR__CPU_UINT_L1I_CACHE_ASSOC 13
#define PAPI_DEV_ATTR__CPU_UINT_L1D_CACHE_ASSOC 14
#define PAPI_DEV_ATTR__CPU_UINT_L2U_CACHE_ASSOC 15
#define PAPI_DEV_ATTR__CPU_UINT_L3U_CACHE_ASSOC 16
#define PAPI_DEV_ATTR__CPU_UINT_SOCKET_COUNT 17
#define PAPI_DEV_ATTR__CPU_UINT_NUMA_COUNT 18
#define PAPI_DEV_ATTR__CPU_UINT_CORE_COUNT 19
#define PAPI_DEV_ATTR__CPU_UINT_THREAD_COUNT 20
#define PAPI_DEV_ATTR__CPU_UINT_FAMILY 21
#define PAPI_DEV_ATTR__CPU_UINT_MODEL 22
#define PAPI_DEV_ATTR__CPU_UINT_STEPPING 23
#define PAPI_DEV_ATTR__CPU_UINT_NUMA_MEM_SIZE 24
#define PAPI_DEV_ATTR__CPU_UINT_THR_NUMA_AFFINITY 25
#define PAPI_DEV_ATTR__CPU_UINT_THR_PER_NUMA 26
#define PAPI_DEV_ATTR__CUDA_ULONG_UID 27
#define PAPI_DEV_ATTR__CUDA_CHAR_DEVICE_NAME 28
#define PAPI_DEV_ATTR__CUDA_UINT_WARP_SIZE 29
#define PAPI_DEV_ATTR__CUDA_UINT_SHM_PER_BLK 30
#define PAPI_DEV_ATTR__CUDA_UINT_SHM_PER_SM 31
#define PAPI_DEV_ATTR__CUDA_UINT_BLK_DIM_X 32
#define PAPI_DEV_ATTR__CUDA_UINT_BLK_DIM_Y 33
#define PAPI_DEV_ATTR__CUDA_UINT_BLK_DIM_Z 34
#define PAPI_DEV_ATTR__CUDA_UINT_GRD_DIM_X 35
#define PAPI_DEV_ATTR__CUDA_UINT_GRD_DIM_Y 36
#define PAPI_DEV_ATTR__CUDA_UINT_GRD_DIM_Z 37
#define PAPI_DEV_ATTR__CUDA_UINT_THR_PER_BLK 38
#define PAPI_DEV_ATTR__CUDA_UINT_SM_COUNT 39
#define PAPI_DEV_ATTR__CUDA_UINT_MULTI_KERNEL 40
#define PAPI_DEV_ATTR__CUDA_UINT_MAP_HOST_MEM 41
#define PAPI_DEV_ATTR__CUDA_UINT_MEMCPY_OVERLAP 42
#define PAPI_DEV_ATTR__CUDA_UINT_UNIFIED_ADDR 43
#define PAPI_DEV_ATTR__CUDA_UINT_MANAGED_MEM 44
#define PAPI_DEV_ATTR__CUDA_UINT_COMP_CAP_MAJOR 45
#define PAPI_DEV_ATTR__CUDA_UINT_COMP_CAP_MINOR 46
#define PAPI_DEV_ATTR__CUDA_UINT_BLK_PER_SM 47
#define PAPI_DEV_ATTR__ROCM_ULONG_UID 48
#define PAPI_DEV_ATTR__ROCM_CHAR_DEVICE_NAME 49
#define PAPI_DEV_ATTR__ROCM_UINT_WAVEFRONT_SIZE 50
#define PAPI_DEV_ATTR__ROCM_UINT_WORKGROUP_SIZE 51
#define PAPI_DEV_ATTR__ROCM_UINT_WAVE_PER_CU 52
#define PAPI_DEV_ATTR__ROCM_UINT_SHM_PER_WG 53
#define PAPI_DEV_ATTR__ROCM_UINT_WG_DIM_X 54
#define PAPI_DEV_ATTR__ROCM_UINT_WG_DIM_Y 55
#define PAPI_DEV_ATTR__ROCM_UINT_WG_DIM_Z 56
#define PAPI_DEV_ATTR__ROCM_UINT_GRD_DIM_X 57
#define PAPI_DEV_ATTR__ROCM_UINT_GRD_DIM_Y 58
#define PAPI_DEV_ATTR__ROCM_UINT_GRD_DIM_Z 59
#define PAPI_DEV_ATTR__ROCM_UINT_CU_COUNT 60
#define PAPI_DEV_ATTR__ROCM_UINT_SIMD_PER_CU 61
#define PAPI_DEV_ATTR__ROCM_UINT_COMP_CAP_MAJOR 62
#define PAPI_DEV_ATTR__ROCM_UINT_COMP_CAP_MINOR 63
#define PAPIF_DMEM_VMPEAK 1

#define PAPIF_DMEM_VMSIZE 2

#define PAPIF_DMEM_RESIDENT 3

#define PAPIF_DMEM_HIGH_WATER 4

#define PAPIF_DMEM_SHARED 5

#define PAPIF_DMEM_TEXT 6

#define PAPIF_DMEM_LIBRARY 7

#define PAPIF_DMEM_HEAP 8

#define PAPIF_DMEM_LOCKED 9

#define PAPIF_DMEM_STACK 10

#define PAPIF_DMEM_PAGESIZE 11

#define PAPIF_DMEM_PTE 12

#define PAPIF_DMEM_MAXVAL 12

typedef struct Events Events;

typedef struct PAPI_mh_tlb_info_t {
  int type;
  int num_entries;
  int page_size;
  int associativity;
} PAPI_mh_tlb_info_t;

typedef struct PAPI_mh_cache_info_t {
  int type;
  int size;
  int line_size;
  int num_lines;
  int associativity;
} PAPI_mh_cache_info_t;

typedef struct PAPI_mh_level_t {
  struct PAPI_mh_tlb_info_t tlb[PAPI_MH_MAX_LEVELS];
  struct PAPI_mh_cache_info_t cache[PAPI_MH_MAX_LEVELS];
} PAPI_mh_level_t;

typedef struct PAPI_mh_info_t {
  int levels;
  struct PAPI_mh_level_t level[PAPI_MAX_MEM_HIERARCHY_LEVELS];
} PAPI_mh_info_t;

typedef struct PAPI_hw_info_t {
  int ncpu;
  int threads;
  int cores;
  int sockets;
  int nnodes;
  int totalcpus;
  int vendor;
  char vendor_string[PAPI_MAX_STR_LEN];
  int model;
  char model_string[PAPI_MAX_STR_LEN];
  float revision;
  int cpuid_family;
  int cpuid_model;
  int cpuid_stepping;
  int cpu_max_mhz;
  int cpu_min_mhz;
  struct PAPI_mh_info_t mem_hierarchy;
  int virtualized;
  char virtual_vendor_string[PAPI_MAX_STR_LEN];
  char virtual_vendor_version[PAPI_MAX_STR_LEN];
  float mhz;
  int clock_mhz;
  int reserved[8];
} PAPI_hw_info_t;

typedef struct PAPI_component_info_t {
  char name[PAPI_MAX_STR_LEN];
  char short_name[PAPI_MIN_STR_LEN];
  char description[PAPI_MAX_STR_LEN];
  char version[PAPI_MIN_STR_LEN];
  char support_version[PAPI_MIN_STR_LEN];
  char kernel_version[PAPI_MIN_STR_LEN];
  char disabled_reason[PAPI_HUGE_STR_LEN];
  int disabled;
  int initialized;
  int CmpIdx;
  int num_cntrs;
  int num_mpx_cntrs;
  int num_preset_events;
  int num_native_events;
  int default_domain;
  int available_domains;
  int default_granularity;
  int available_granularities;
  int hardware_intr_sig;
  int component_type;
  char *pmu_names[PAPI_PMU_MAX];
  int reserved[8];
  unsigned int hardware_intr : 1;
  unsigned int precise_intr : 1;
  unsigned int posix1b_timers : 1;
  unsigned int kernel_profile : 1;
  unsigned int kernel_multiplex : 1;
  unsigned int fast_counter_read : 1;
  unsigned int fast_real_timer : 1;
  unsigned int fast_virtual_timer : 1;
  unsigned int attach : 1;
  unsigned int attach_must_ptrace : 1;
  unsigned int cntr_umasks : 1;
  unsigned int cpu : 1;
  unsigned int inherit : 1;
  unsigned int reserved_bits : 19;
} PAPI_component_info_t;

/**
 * How one value was obtained, in the words of hwtally's JSON. A text that does not apply is empty.
 */
typedef struct hwtally_value_info_t {
  /**
   * `exact`, `scaled`, `modelled` or `missing`.
   */
  char status[PAPI_MIN_STR_LEN];
  /**
   * `hardware`, `kernel`, `emulated`, `clock` or `mixed`.
   */
  char source[PAPI_MIN_STR_LEN];
  /**
   * `user`, `kernel`, `all` or `mixed`.
   */
  char scope[PAPI_MIN_STR_LEN];
  /**
   * Words such as `approximate`, with commas between.
   */
  char caveats[PAPI_MAX_STR_LEN];
  /**
   * Why it is missing, and the remedy.
   */
  char reason[PAPI_HUGE_STR_LEN];
  /**
   * The fraction of the time for which it was counted.
   */
  double coverage;
} hwtally_value_info_t;

typedef struct PAPI_event_info_t {
  unsigned int event_code;
  char symbol[PAPI_HUGE_STR_LEN];
  char short_descr[PAPI_MIN_STR_LEN];
  char long_descr[PAPI_HUGE_STR_LEN];
  int component_index;
  char units[PAPI_MIN_STR_LEN];
  int location;
  int data_type;
  int value_type;
  int timescope;
  int update_type;
  int update_freq;
  unsigned int count;
  unsigned int event_type;
  char derived[PAPI_MIN_STR_LEN];
  char postfix[PAPI_2MAX_STR_LEN];
  unsigned int code[PAPI_MAX_INFO_TERMS];
  char name[PAPI_MAX_INFO_TERMS][PAPI_2MAX_STR_LEN];
  char note[PAPI_HUGE_STR_LEN];
} PAPI_event_info_t;

typedef struct PAPI_preload_info_t {
  char lib_preload_env[PAPI_MAX_STR_LEN];
  char lib_preload_sep;
  char lib_dir_env[PAPI_MAX_STR_LEN];
  char lib_dir_sep;
} PAPI_preload_info_t;

typedef int (*PAPI_debug_handler_t)(int code);

typedef struct PAPI_debug_option_t {
  int level;
  PAPI_debug_handler_t handler;
} PAPI_debug_option_t;

typedef struct PAPI_inherit_option_t {
  int eventset;
  int inherit;
} PAPI_inherit_option_t;

typedef struct PAPI_granularity_option_t {
  int def_cidx;
  int eventset;
  int granularity;
} PAPI_granularity_option_t;

typedef struct PAPI_domain_option_t {
  int def_cidx;
  int eventset;
  int domain;
} PAPI_domain_option_t;

typedef struct PAPI_attach_option_t {
  int eventset;
  unsigned long tid;
} PAPI_attach_option_t;

typedef struct PAPI_cpu_option_t {
  int eventset;
  unsigned int cpu_num;
} PAPI_cpu_option_t;

typedef struct PAPI_multiplex_option_t {
  int eventset;
  int ns;
  int flags;
} PAPI_multiplex_option_t;

typedef struct PAPI_itimer_option_t {
  int itimer_num;
  int itimer_sig;
  int ns;
  int flags;
} PAPI_itimer_option_t;

typedef void *vptr_t;

typedef struct PAPI_address_map_t {
  char name[PAPI_HUGE_STR_LEN];
  vptr_t text_start;
  vptr_t text_end;
  vptr_t data_start;
  vptr_t data_end;
  vptr_t bss_start;
  vptr_t bss_end;
} PAPI_address_map_t;

typedef struct PAPI_shlib_info_t {
  struct PAPI_address_map_t *map;
  int count;
} PAPI_shlib_info_t;

typedef struct PAPI_exe_info_t {
  char fullname[PAPI_HUGE_STR_LEN];
  struct PAPI_address_map_t address_info;
} PAPI_exe_info_t;

typedef struct PAPI_addr_range_option_t {
  int eventset;
  vptr_t start;
  vptr_t end;
  int start_off;
  int end_off;
} PAPI_addr_range_option_t;

typedef char *PAPI_user_defined_events_file_t;

typedef union PAPI_option_t {
  struct PAPI_preload_info_t preload;
  struct PAPI_debug_option_t debug;
  struct PAPI_inherit_option_t inherit;
  struct PAPI_granularity_option_t granularity;
  struct PAPI_granularity_option_t defgranularity;
  struct PAPI_domain_option_t domain;
  struct PAPI_domain_option_t defdomain;
  struct PAPI_attach_option_t attach;
  struct PAPI_cpu_option_t cpu;
  struct PAPI_multiplex_option_t multiplex;
  struct PAPI_itimer_option_t itimer;
  struct PAPI_hw_info_t *hw_info;
  struct PAPI_shlib_info_t *shlib_info;
  struct PAPI_exe_info_t *exe_info;
  struct PAPI_component_info_t *cmp_info;
  struct PAPI_addr_range_option_t addr;
  PAPI_user_defined_events_file_t events_file;
} PAPI_option_t;

typedef void (*PAPI_overflow_handler_t)(int set, void *address, long long vector, void *context);

typedef struct PAPI_dmem_info_t {
  long long peak;
  long long size;
  long long resident;
  long long high_water_mark;
  long long shared;
  long long text;
  long long library;
  long long heap;
  long long locked;
  long long stack;
  long long pagesize;
  long long pte;
} PAPI_dmem_info_t;

typedef struct PAPI_sprofil_t {
  void *pr_base;
  unsigned int pr_size;
  vptr_t pr_off;
  unsigned int pr_scale;
} PAPI_sprofil_t;

typedef unsigned int PAPI_dev_type_attr_e;

typedef unsigned int PAPI_dev_attr_e;

typedef unsigned long PAPI_thread_id_t;

typedef struct PAPI_all_thr_spec_t {
  int num;
  PAPI_thread_id_t *id;
  void **data;
} PAPI_all_thr_spec_t;

typedef struct PAPI_mpx_info_t {
  int timer_sig;
  int timer_num;
  int timer_us;
} PAPI_mpx_info_t;

typedef unsigned int PAPI_dev_type_id_e;





#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * The processor, its topology and its caches; NULL before `PAPI_library_init`.
 */
const struct PAPI_hw_info_t *PAPI_get_hardware_info(void);

/**
 * The number of components, which is 1.
 */
int PAPI_num_components(void);

/**
 * What a component can do, or NULL if there is none with this index.
 */
const struct PAPI_component_info_t *PAPI_get_component_info(int component);

/**
 * The index of the component with this name.
 */
int PAPI_get_component_index(const char *name);

/**
 * Turns a component off, before `PAPI_library_init`.
 */
int PAPI_disable_component(int component);

/**
 * Like `PAPI_disable_component`, by name.
 */
int PAPI_disable_component_by_name(const char *name);

/**
 * The number of a component's general counters; with no PMU, of the engine's events.
 */
int PAPI_num_cmp_hwctrs(int component);

/**
 * `PAPI_num_cmp_hwctrs` of the first component.
 */
int PAPI_num_hwctrs(void);

/**
 * Starts a set from zero, for the calling thread unless its options say otherwise.
 */
int PAPI_start(int set);

/**
 * Stops a set. `values` gets its counts, unless it is NULL.
 */
int PAPI_stop(int set, long long *values);

/**
 * Gives a set's counts, one for each event in order, and leaves it running or stopped.
 */
int PAPI_read(int set, long long *values);

/**
 * Like `PAPI_read`, and gives `PAPI_get_real_cyc` too.
 */
int PAPI_read_ts(int set, long long *values, long long *timestamp);

/**
 * Adds a set's counts to `values`, and lets it count from zero again.
 */
int PAPI_accum(int set, long long *values);

/**
 * Lets a set count from zero again.
 */
int PAPI_reset(int set);

/**
 * Gives a set these counts, from which it goes on if it runs. `PAPI_start` starts from zero.
 */
int PAPI_write(int set, long long *values);

/**
 * Tells how the value at `index` is obtained: as of now if the set runs, or else as it stopped.
 */
int hwtally_value_info(int set, int index, struct hwtally_value_info_t *info);

/**
 * What an error code means, or NULL if it is none.
 */
char *PAPI_strerror(int code);

/**
 * Prints this thread's latest failure to stderr, after `prefix` if that is not NULL.
 */
void PAPI_perror(const char *prefix);

/**
 * The cause and remedy of this thread's latest failure. Its next failure overwrites the text.
 */
const char *hwtally_last_error(void);

/**
 * The code of a preset, or of any single event that `hwtally stat -e` or PAPI's `perf::` names.
 */
int PAPI_event_name_to_code(const char *name, int *code);

/**
 * Writes an event's name, in up to `PAPI_MAX_STR_LEN` bytes.
 */
int PAPI_event_code_to_name(int event, char *name);

/**
 * `PAPI_OK` if the event can be counted here, which is found out by opening it.
 */
int PAPI_query_event(int event);

/**
 * Like `PAPI_query_event`, by name.
 */
int PAPI_query_named_event(const char *name);

/**
 * The component of an event.
 */
int PAPI_get_event_component(int event);

/**
 * Describes an event. A preset's `count` is the number of its inputs, or 0 if it cannot be counted.
 */
int PAPI_get_event_info(int event, struct PAPI_event_info_t *info);

/**
 * Moves `*event` to the first or next of its kind: preset, native or user-defined.
 * Each mask of a native event is listed as an event of its own.
 */
int PAPI_enum_event(int *event, int way);

/**
 * `PAPI_enum_event` for one component.
 */
int PAPI_enum_cmp_event(int *event, int way, int component);

/**
 * Makes a map of `width` by `height` cells, with a layer for each of `events`, a list as
 * `hwtally stat -e` takes it. It needs no `PAPI_library_init`, and any thread may use it.
 */
int hwtally_heatmap_create(int width, int height, const char *events, int *map);

/**
 * Starts counting this thread's work for the tile whose top left cell is `x`, `y`.
 */
int hwtally_heatmap_begin(int map, int x, int y, int width, int height);

/**
 * Ends this thread's latest tile of the map, and shares its counts among its cells.
 */
int hwtally_heatmap_end(int map);

/**
 * Saves a picture of the first layer as `.png` or `.svg`, or all numbers as `.json` or `.csv`.
 */
int hwtally_heatmap_save(int map, const char *path);

/**
 * Frees a map once its open tiles have ended, and turns `*map` into `PAPI_NULL`.
 */
int hwtally_heatmap_destroy(int *map);

/**
 * Starts the library, and returns `version`, which must be the `PAPI_VER_CURRENT` of 7.0, 7.1 or 7.2.
 */
int PAPI_library_init(int version);

/**
 * `PAPI_NOT_INITED`, or the `_INITED` bits of the parts that are in use.
 */
int PAPI_is_initialized(void);

/**
 * Destroys every event set. Other threads close their counters when they end or open more.
 */
void PAPI_shutdown(void);

/**
 * Counts this thread's work under `name`, inside the regions that are open. Regions are summed by
 * path, and reported when the program ends. No other call need come first.
 */
int hwtally_region_begin(const char *name);

/**
 * Ends this thread's innermost open region called `name`, and any that are open within it. If there
 * is none, the report says so.
 */
int hwtally_region_end(const char *name);

/**
 * Chooses the events of all regions, before the first: a list as `hwtally stat -e` takes it.
 */
int hwtally_regions_count(const char *events);

/**
 * With `PAPI_VERB_ECONT` or `PAPI_VERB_ESTOP`, a failure prints its cause. Neither ends the program.
 */
int PAPI_set_debug(int level);

/**
 * The privilege levels that new sets count.
 */
int PAPI_set_domain(int domain);

/**
 * `PAPI_set_domain` for one component.
 */
int PAPI_set_cmp_domain(int domain, int component);

/**
 * Whether new sets count their thread, its process, or the CPU on which they start.
 */
int PAPI_set_granularity(int granularity);

/**
 * `PAPI_set_granularity` for one component.
 */
int PAPI_set_cmp_granularity(int granularity, int component);

/**
 * Succeeds: multiplexing needs no preparation.
 */
int PAPI_multiplex_init(void);

/**
 * Lets a set have more events than there are counters. Its values are then estimates.
 */
int PAPI_set_multiplex(int set);

/**
 * 1 if a set is multiplexed, 0 if not.
 */
int PAPI_get_multiplex(int set);

/**
 * Lets a set count the thread with this kernel id, in any process.
 */
int PAPI_attach(int set, unsigned long thread);

/**
 * Lets an attached set count its own thread again.
 */
int PAPI_detach(int set);

/**
 * Sets an option from its member of `value`.
 */
int PAPI_set_opt(int option, union PAPI_option_t *value);

/**
 * Returns an option that is one number, and puts any other in its member of `value`.
 */
int PAPI_get_opt(int option, union PAPI_option_t *value);

/**
 * `PAPI_get_opt` for one component.
 */
int PAPI_get_cmp_opt(int option, union PAPI_option_t *value, int component);

/**
 * Calls `handler` on the set's thread after every `threshold` of `event`, or never if that is 0.
 * A set has one handler, the latest. `flags` changes nothing: what can interrupt does, and the rest
 * is polled.
 */
int PAPI_overflow(int set, int event, int threshold, int flags, PAPI_overflow_handler_t handler);

/**
 * Lists the positions in the set of up to `*number` events whose bits are in `vector`.
 */
int PAPI_get_overflow_event_index(int set, long long vector, int *indices, int *number);

/**
 * The program's path, and the addresses of its code and data.
 */
const struct PAPI_exe_info_t *PAPI_get_executable_info(void);

/**
 * The same for each shared library. The list lasts until a call finds that they have changed.
 */
const struct PAPI_shlib_info_t *PAPI_get_shared_lib_info(void);

/**
 * The memory of the process in KiB, and the size of a page in bytes.
 */
int PAPI_get_dmem_info(struct PAPI_dmem_info_t *info);

/**
 * After every `threshold` of `event`, adds 1 to the bucket `(address - offset) * scale / 131072`
 * of a buffer of `size` bytes. A threshold of 0 ends that.
 */
int PAPI_profil(void *buffer,
                unsigned int size,
                vptr_t offset,
                unsigned int scale,
                int set,
                int event,
                int threshold,
                int flags);

/**
 * Like `PAPI_profil`, with a buffer for each of `number` ranges of addresses.
 * One with the offset 0 and the scale 2 counts all other addresses in its first bucket.
 */
int PAPI_sprofil(struct PAPI_sprofil_t *buffers,
                 int number,
                 int set,
                 int event,
                 int threshold,
                 int flags);

/**
 * Floating-point instructions (`PAPI_FP_INS`, `PAPI_VEC_SP` or `PAPI_VEC_DP`), with real and CPU
 * seconds, and millions of them in a CPU second.
 */
int PAPI_flips_rate(int event, float *real, float *cpu, long long *count, float *rate);

/**
 * Like `PAPI_flips_rate`, for operations: `PAPI_FP_OPS`, `PAPI_SP_OPS` or `PAPI_DP_OPS`.
 */
int PAPI_flops_rate(int event, float *real, float *cpu, long long *count, float *rate);

/**
 * Instructions, with real and CPU seconds, and instructions in a cycle. It needs a PMU, or else
 * `HWTALLY_SOURCE=emulated` for estimated cycles; the seconds are then NaN.
 */
int PAPI_ipc(float *real, float *cpu, long long *count, float *rate);

/**
 * Like `PAPI_ipc` for any event, or for instructions if it is 0, with the cycles too.
 * `reference` gets `PAPI_ENOEVNT` where `PAPI_REF_CYC` cannot be counted.
 */
int PAPI_epc(int event,
             float *real,
             float *cpu,
             long long *reference,
             long long *cycles,
             long long *count,
             float *rate);

/**
 * Stops what this thread's rate calls count.
 */
int PAPI_rate_stop(void);

/**
 * Opens a region, inside those that are open on this thread. No other call need come first.
 */
int PAPI_hl_region_begin(const char *name);

/**
 * Records the counts of an open region so far.
 */
int PAPI_hl_read(const char *name);

/**
 * Ends a region.
 */
int PAPI_hl_region_end(const char *name);

/**
 * Frees the counters of this thread's regions, until its next one.
 */
int PAPI_hl_stop(void);

/**
 * Makes an empty set. `*set` must be `PAPI_NULL`, and becomes its handle.
 */
int PAPI_create_eventset(int *set);

/**
 * Takes the events and options off a stopped set.
 */
int PAPI_cleanup_eventset(int set);

/**
 * Destroys an empty set, and turns `*set` into `PAPI_NULL`.
 */
int PAPI_destroy_eventset(int *set);

/**
 * Adds an event to a stopped set, if it can be counted there beside the others.
 */
int PAPI_add_event(int set, int event);

/**
 * Like `PAPI_add_event`, by name.
 */
int PAPI_add_named_event(int set, const char *name);

/**
 * Adds events in order. If one fails after the first, the result is how many were added.
 */
int PAPI_add_events(int set, int *events, int number);

/**
 * Takes an event out of a stopped set.
 */
int PAPI_remove_event(int set, int event);

/**
 * Like `PAPI_remove_event`, by name.
 */
int PAPI_remove_named_event(int set, const char *name);

/**
 * Removes events in order. If one fails after the first, the result is how many were removed.
 */
int PAPI_remove_events(int set, int *events, int number);

/**
 * Lists up to `*number` events, and leaves their number there. With 0 it only counts them.
 */
int PAPI_list_events(int set, int *events, int *number);

/**
 * The number of events in a set.
 */
int PAPI_num_events(int set);

/**
 * Gives `PAPI_RUNNING` or `PAPI_STOPPED`, with the bits of the set's options.
 */
int PAPI_state(int set, int *state);

/**
 * Gives a set to a component, which adding an event does too.
 */
int PAPI_assign_eventset_component(int set, int component);

/**
 * The component of a set, or `PAPI_ENOCMP` if it has none yet.
 */
int PAPI_get_eventset_component(int set);

/**
 * Names the function that tells threads apart, such as `pthread_self`. Counting needs none.
 */
int PAPI_thread_init(unsigned long (*identify)(void));

/**
 * What the function given to `PAPI_thread_init` says, or `PAPI_EMISC` if there is none.
 */
unsigned long PAPI_thread_id(void);

/**
 * Puts the calling thread on the list, which making an event set does too.
 */
int PAPI_register_thread(void);

/**
 * Takes the calling thread off the list, and closes its counters. None of its sets may run.
 */
int PAPI_unregister_thread(void);

/**
 * Lists up to `*number` threads, and leaves their number there. With NULL it only counts them.
 */
int PAPI_list_threads(unsigned long *ids, int *number);

/**
 * Keeps a pointer for the calling thread.
 */
int PAPI_set_thr_specific(int tag, void *pointer);

/**
 * Gives the calling thread's pointer. With `PAPI_TLS_ALL_THREADS` in the tag, `place` is a
 * `PAPI_all_thr_spec_t`, and gets those of all threads.
 */
int PAPI_get_thr_specific(int tag, void **place);

/**
 * Waits for `PAPI_USR1_LOCK` or `PAPI_USR2_LOCK`, and takes it.
 */
int PAPI_lock(int lock);

/**
 * Gives a lock back.
 */
int PAPI_unlock(int lock);

/**
 * Real time, in nanoseconds.
 */
long long PAPI_get_real_nsec(void);

/**
 * Real time, in microseconds.
 */
long long PAPI_get_real_usec(void);

/**
 * Real time, in ticks of the time-stamp counter. These are not the cycles of a core.
 */
long long PAPI_get_real_cyc(void);

/**
 * The calling thread's CPU time, in nanoseconds.
 */
long long PAPI_get_virt_nsec(void);

/**
 * The calling thread's CPU time, in microseconds.
 */
long long PAPI_get_virt_usec(void);

/**
 * The calling thread's CPU time, multiplied by `cpu_max_mhz`.
 */
long long PAPI_get_virt_cyc(void);

/**
 * Returns `PAPI_ENOSUPP`.
 */
int PAPI_enum_dev_type(int _modifier, void **_handle);

/**
 * Returns `PAPI_ENOSUPP`.
 */
int PAPI_get_dev_type_attr(void *_handle, PAPI_dev_type_attr_e _attribute, void *_value);

/**
 * Returns `PAPI_ENOSUPP`.
 */
int PAPI_get_dev_attr(void *_handle, int _id, PAPI_dev_attr_e _attribute, void *_value);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* HWTALLY_PAPI_H */

#if defined(__cplusplus) && !defined(HWTALLY_REGION_CLASS)
#define HWTALLY_REGION_CLASS
/** A region that ends with its scope. `name` must last as long. */
class hwtally_region {
  const char *name;
  hwtally_region(const hwtally_region &);
  void operator=(const hwtally_region &);

public:
  explicit hwtally_region(const char *region_name) : name(region_name) { hwtally_region_begin(name); }
  ~hwtally_region() { hwtally_region_end(name); }
};
#endif
