// Every way between the core and the code that it runs.
//
// The core runs on SP_EL1. Programs, IC2 domains and IC1 domains all run on SP_EL0, so a trap finds SP_EL1 where the
// core left it, and two words there:
//
//   for a program:  the kernel's stack pointer, which is never zero; the rest of its `Registers` lies below
//   for a domain:   zero, and its gate; above are the registers that the gate saved
//
// A trap masks debug exceptions, which is what opens the watchpoints for the core.

// Applies `ldp` or `stp` to x0 to x29 of the frame at sp, but for x16 and x17.
.macro pairs operation
    \operation x0, x1, [sp]
    \operation x2, x3, [sp, #16]
    \operation x4, x5, [sp, #32]
    \operation x6, x7, [sp, #48]
    \operation x8, x9, [sp, #64]
    \operation x10, x11, [sp, #80]
    \operation x12, x13, [sp, #96]
    \operation x14, x15, [sp, #112]
    \operation x18, x19, [sp, #144]
    \operation x20, x21, [sp, #160]
    \operation x22, x23, [sp, #176]
    \operation x24, x25, [sp, #192]
    \operation x26, x27, [sp, #208]
    \operation x28, x29, [sp, #224]
.endm

// Frees x16 and x17, by storing them where the frame will be.
.macro stash
    stp x16, x17, [sp, #128 - {frame_size}]
.endm

// Pushes the rest of the frame, and leaves x16 and x17 alone.
.macro push_frame
    sub sp, sp, #{frame_size}
    pairs stp
    mrs x0, sp_el0
    stp x30, x0, [sp, #240]
    mrs x0, elr_el1
    mrs x1, spsr_el1
    stp x0, x1, [sp, #256]
.endm

.macro pop_frame_and_return
    ldp x0, x1, [sp, #256]
    msr elr_el1, x0
    msr spsr_el1, x1
    ldp x30, x0, [sp, #240]
    msr sp_el0, x0
    ldp x16, x17, [sp, #128]
    pairs ldp
    add sp, sp, #{frame_size}
    eret
.endm

// Clears pairs of registers, with the address of `zeros` in x30.
.macro clear first, second, rest:vararg
    ldp \first, \second, [x30]
    .ifnb \rest
    clear \rest
    .endif
.endm

.macro vector
    .balign 128
.endm

.pushsection .text.traps, "ax"
.global trap_vectors, trap_vectors_with_pan, run_user, enter_ic1, enter_ic2, self_test_start, self_test_end

// Backtraces name only symbols that have a type.
.irp name, trap_vectors, run_user, kernel_trap, enter_ic1, enter_ic2, domain_call, domain_trap
.type \name, STT_FUNC
.endr

// In the paths below, x17 is zero for an exception and one for an interrupt.
.balign 2048
trap_vectors:
    // From an IC1 domain. An emulator is slow on watched pages even when the watchpoint is masked, so it is disarmed.
    vector
    msr dbgwcr0_el1, xzr
    stash
domain_exception:
    mrs x16, esr_el1
    lsr w16, w16, #26
    subs x17, x16, #0x15                    // `svc`
    b.ne 1f
    tst x0, #0xff
    b.ne domain_call
domain_returned:
    ldp x19, x29, [sp, #16]
    ldr x30, [sp, #32]
    add sp, sp, #48
    ret
1:  mov x17, #0
    b domain_trap
    vector
    msr dbgwcr0_el1, xzr
    stash
    mov x17, #1
    b domain_trap
    .rept 2
    vector
    b unexpected
    .endr

    // From the core.
    vector
    // Is the stack pointer in its slot's guard? Swap it through x0 to see, since nothing can be stored yet.
    sub sp, sp, #{frame_size}
    add sp, sp, x0
    sub x0, sp, x0
    tst x0, #{above_guard}
    sub x0, sp, x0
    sub sp, sp, x0
    b.eq unexpected
    add sp, sp, #{frame_size}
    stash
    mov x17, #0
    b kernel_trap
    vector
    stash
    mov x17, #1
    b kernel_trap
    .rept 2
    vector
    b unexpected
    .endr

    // From a program or an IC2 domain.
    vector
    stash
    ldr x16, [sp]
    cbz x16, domain_exception
    push_frame
    mrs x0, esr_el1
user_trapped:
    mov sp, x16
    ldp x19, x29, [sp, #16]
    ldr x30, [sp], #32
    ret
    vector
    stash
    mov x17, #1
    ldr x16, [sp]
    cbz x16, domain_trap
    push_frame
    mov x0, #{interrupt}
    b user_trapped
    .rept 6
    vector
    b unexpected
    .endr

// Where the CPU has PAN, IC1 domains run with it set, and the core must clear it to reach a program's memory.
.balign 2048
trap_vectors_with_pan:
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    vector
    .if \number < 4
    .inst 0xd500409f                        // msr pan, #0
    .endif
    b trap_vectors + \number * 128
    .endr

// ---- Programs ----

// x0 = registers, with the state checked. Returns the syndrome when the program traps.
run_user:
    str x30, [sp, #-32]!
    stp x19, x29, [sp, #16]
    mov x1, sp
    str x1, [x0, #{frame_size}]
    mov sp, x0
    pop_frame_and_return

// ---- The core ----

kernel_trap:
    push_frame
    mov x0, sp
    mov x1, x17
    bl {kernel_trap}
    pop_frame_and_return

unexpected:
    msr dbgwcr0_el1, xzr
    ldr x0, =last_stack_top
    mov sp, x0
    mov x0, x29
    b {unexpected}

// ---- Domains ----

// The sampler reads the frames of this code: see `Gate::caller` and `Gate::entered_from`.
.global gates_start, gates_end
gates_start:

// The six words, and the gate in x9. The sixth is also the stack. Returns the reply in x1 and x2.
.macro enter
    stp xzr, x9, [sp, #-48]!
    stp x19, x29, [sp, #16]
    str x30, [sp, #32]
    ldp x10, x11, [x9, #{gate_entry}]       // and the state
    msr elr_el1, x10
    msr spsr_el1, x11
    msr sp_el0, x5
    adr x30, zeros
    clear x6, x7, x8, x10, x11, x12, x13, x14, x15, x16, x17, x18, x19, x20, x21, x22, x23, x24, x25, x26, x27, x28
.endm

enter_ic1:
    enter
    ldr x9, [x9, #{gate_watch}]
    clear x29, x30
    msr dbgwcr0_el1, x9
    eret

enter_ic2:
    enter
    mov x9, #0
    clear x29, x30
    eret

// With the gate in x9: ends the call if the domain has died, and otherwise arms the core's watchpoint for IC1.
.macro leave_core, frame
    ldrb w10, [x9, #{gate_closed}]
    cbz w10, 1f
    add sp, sp, #\frame
    bl tessera_domain_left
    mov x1, #{dead}
    mov x2, #0
    b domain_returned
1:  ldr x9, [x9, #{gate_watch}]
    cbz x9, 2f
    msr dbgwcr0_el1, x9
2:
.endm

domain_call:
    mrs x16, elr_el1
    mrs x17, sp_el0
    stp x16, x17, [sp, #-16]!
    and w16, w0, #0xff
    cmp w16, #{rpc}
    b.ne 3f
    bl tessera_domain_rpc
    b 4f
3:  bl tessera_domain_call
4:  ldp x16, x17, [sp], #16
    ldr x9, [sp, #8]
    ldr x10, [x9, #{gate_entry} + 8]
    msr elr_el1, x16
    msr spsr_el1, x10
    msr sp_el0, x17
    adr x30, zeros
    clear x2, x3, x4, x5, x6, x7, x8, x11, x12, x13, x14, x15, x16, x17, x18, x30
    leave_core 0
    eret

domain_trap:
    push_frame
    mov x0, sp
    mov x1, x17
    bl {domain_trap}
    ldr x9, [sp, #{frame_size} + 8]
    leave_core {frame_size}
    pop_frame_and_return
gates_end:

// A domain that reads, or if x2 is set writes, the word at x1. It needs no stack.
self_test_start:
    cbnz x2, 1f
    ldr x2, [x1]
    b 2f
1:  str x2, [x1]
2:  mov x0, #0
    mov x1, #0
    svc #0
self_test_end:

.balign 16
zeros:
    .quad 0, 0
.ltorg
.popsection

// For the traps that end in a panic, when the stack itself may be the trouble.
.pushsection .bss.last_stack, "aw", @nobits
.balign {stack_size}
    .skip {stack_size}
last_stack_top:
.popsection
