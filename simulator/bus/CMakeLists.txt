target_sources(softhca-core PRIVATE
  assembly.c decode_arm64.c decode_x86.c fault.c kick.c machine_arm64.c machine_other.c
  machine_x86.c trap.c)
