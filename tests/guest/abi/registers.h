// Holding known values in every register, which takes assembly for each architecture.
#pragma once

#include "abi.h"

// The assembly relies on these offsets: vectors at 0, general at 512, control at 768 and flags at 776.
struct registers {
    // ymm0-15, or v0-31.
    _Alignas(32) uint64_t vectors[64];
    uint64_t general[32];
    // MXCSR and the x87 control word, or FPCR.
    uint64_t control;
    // The direction flag, or NZCV.
    uint64_t flags;
};

// Loads the registers, spins until `released` is set, and stores what they hold then.
void hold_registers(const struct registers *load, struct registers *store);
extern atomic_int released;

#ifdef __x86_64__
// All but rsp: the loop compares in memory.
#define GENERAL_REGISTERS 15
#define CONTROL_VALUES {0x0f7f00007f80, 0x077f00003f80}
#define FLAG_VALUES {0x400, 0}
#else
// x0-x29: the loop polls through x30.
#define GENERAL_REGISTERS 30
#define CONTROL_VALUES {0x00c00000, 0x02400000}
#define FLAG_VALUES {0xa0000000, 0x50000000}
#endif
