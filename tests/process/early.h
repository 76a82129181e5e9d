// SPDX-License-Identifier: MIT
/* A library whose constructor, like that of any that is linked, runs before the simulator's. */
#pragma once

/* Its fork handler calls this, unless it is NULL. */
__attribute__((visibility("default"))) extern void (*early_before_fork)(void);
