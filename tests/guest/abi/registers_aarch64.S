// hold_registers of registers.h, for AArch64.
#ifdef __aarch64__
#define GENERAL 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29

// Moves the registers that the caller expects back, with `str` or `ldr`.
.macro callee_saved operation
    .set offset, 16
    .irp register, x19, x20, x21, x22, x23, x24, x25, x26, x27, x28, x29, x30, d8, d9, d10, d11, d12, d13, d14, d15
    \operation \register, [sp, #offset]
    .set offset, offset + 8
    .endr
.endm

// Moves the registers under test, with x30 as the base.
.macro held operation
    .irp number, GENERAL, 30, 31
    \operation q\number, [x30, #16 * \number]
    .endr
    .irp number, GENERAL
    \operation x\number, [x30, #512 + 8 * \number]
    .endr
.endm

    .text
    .globl hold_registers
hold_registers:
    // Keep what the caller expects back, and where to store.
    mrs x2, fpcr
    stp x1, x2, [sp, #-176]!
    callee_saved str

    // Load.
    mov x30, x0
    ldr x0, [x30, #768]
    msr fpcr, x0
    ldr x0, [x30, #776]
    msr nzcv, x0
    held ldr

1:  adrp x30, released
    ldr w30, [x30, :lo12:released]
    cbz w30, 1b

    // Store.
    ldr x30, [sp]
    held str
    mrs x0, fpcr
    str x0, [x30, #768]
    mrs x0, nzcv
    str x0, [x30, #776]

    // Give the caller its state back.
    callee_saved ldr
    ldp x1, x2, [sp], #176
    msr fpcr, x2
    ret
#endif
    .section .note.GNU-stack, "", %progbits
