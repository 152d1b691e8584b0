// hold_registers of registers.h, for x86-64 with AVX.
#ifdef __x86_64__
#define GENERAL rax, rbx, rcx, rdx, rsi, rbp, r8, r9, r10, r11, r12, r13, r14, r15, rdi
#define VECTORS 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15

    .text
    .globl hold_registers
hold_registers:
    // Keep what the caller expects back, and where to store.
    .irp register, rbx, rbp, r12, r13, r14, r15, rsi
    push %\register
    .endr
    sub $8, %rsp
    stmxcsr (%rsp)
    fnstcw 4(%rsp)

    // Load, with the base register last.
    .irp number, VECTORS
    vmovdqa 32 * \number(%rdi), %ymm\number
    .endr
    ldmxcsr 768(%rdi)
    fldcw 772(%rdi)
    pushq 776(%rdi)
    popfq
    .set offset, 512
    .irp register, GENERAL
    mov offset(%rdi), %\register
    .set offset, offset + 8
    .endr

1:  cmpl $0, released(%rip)
    je 1b

    // Store. The base register's own value waits on the stack.
    xchg %rdi, 8(%rsp)
    .set offset, 512
    .irp register, GENERAL
    mov %\register, offset(%rdi)
    .set offset, offset + 8
    .endr
    mov 8(%rsp), %rax
    mov %rax, offset - 8(%rdi)
    .irp number, VECTORS
    vmovdqa %ymm\number, 32 * \number(%rdi)
    .endr
    stmxcsr 768(%rdi)
    fnstcw 772(%rdi)
    pushfq
    pop %rax
    and $0x400, %eax
    mov %rax, 776(%rdi)

    // Give the caller its state back.
    cld
    vzeroupper
    ldmxcsr (%rsp)
    fldcw 4(%rsp)
    add $16, %rsp
    .irp register, r15, r14, r13, r12, rbp, rbx
    pop %\register
    .endr
    ret
#endif
    .section .note.GNU-stack, "", %progbits
