// Accesses that may fault. After a fault, the trap handler continues at `guarded_end` with the outcome in x0.

.pushsection .text.guarded, "ax"
.balign 4
.global guarded_start, guarded_end, guarded_copy, guarded_compare_exchange
.type guarded_copy, STT_FUNC
.type guarded_compare_exchange, STT_FUNC
guarded_start:

// x0 = to, x1 = from, x2 = length. The last bytes go first, and cover what whole units leave over.
guarded_copy:
    add x3, x0, x2
    add x4, x1, x2
    cmp x2, #16
    b.lo 4f
    ldp x5, x6, [x4, #-16]
    stp x5, x6, [x3, #-16]
    subs x2, x2, #64
    b.lo 2f
1:  ldp x5, x6, [x1]
    ldp x7, x8, [x1, #16]
    ldp x9, x10, [x1, #32]
    ldp x11, x12, [x1, #48]
    add x1, x1, #64
    stp x5, x6, [x0]
    stp x7, x8, [x0, #16]
    stp x9, x10, [x0, #32]
    stp x11, x12, [x0, #48]
    add x0, x0, #64
    subs x2, x2, #64
    b.hs 1b
2:  tbz x2, #5, 3f
    ldp x7, x8, [x1, #16]
    ldp x5, x6, [x1], #32
    stp x7, x8, [x0, #16]
    stp x5, x6, [x0], #32
3:  tbz x2, #4, 6f
    ldp x5, x6, [x1]
    stp x5, x6, [x0]
    b 6f
4:  tbz x2, #3, 5f
    ldr x5, [x1]
    ldr x6, [x4, #-8]
    str x5, [x0]
    str x6, [x3, #-8]
    b 6f
5:  cbz x2, 6f
7:  ldrb w5, [x1], #1
    strb w5, [x0], #1
    cmp x0, x3
    b.ne 7b
6:  mov x0, #0
    ret

// x0 = word, w1 = old, w2 = new; returns the word's value in w1. It always stores, so it always needs write access.
guarded_compare_exchange:
    ldxr w3, [x0]
    cmp w3, w1
    csel w4, w2, w3, eq
    stlxr w5, w4, [x0]
    cbnz w5, guarded_compare_exchange
    dmb ish
    mov w1, w3
    mov x0, #0

guarded_end:
    ret
.popsection
