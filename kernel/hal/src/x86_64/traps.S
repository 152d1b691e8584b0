// Every way between ring 0 and the outer rings.
//
// Whoever leaves ring 0 first records where the CPU comes back: the trap stack in the task state, and for ring 1
// also `kernel_stack`. Two words lie at that address:
//
//   for a program:  `user_call`, and the kernel's stack pointer; the rest of its `Registers` lies below
//   for a domain:   in IC2 `ic2_call`, and its gate; above are the registers that the gate saved, and its return address

.macro push_from_rdi
    .irp register, rdi, r8, r9, r10, r11, rbx, rbp, r12, r13, r14, r15
    push \register
    .endr
.endm

.macro pop_to_rsi
    .irp register, r15, r14, r13, r12, rbp, rbx, r11, r10, r9, r8, rdi, rsi
    pop \register
    .endr
.endm

.macro pop_all
    pop_to_rsi
    pop rdx
    pop rcx
    mov rax, [rsp + 8]
    add rsp, 24                             // the vector, rax and the error code
.endm

.macro clear registers:vararg
    .irp register, \registers
    xor \register, \register
    .endr
.endm

// Opens every key. Destroys rax, rcx and rdx.
.macro open_keys
    clear eax, edx
    mov ecx, {rights_register}
    wrmsr
.endm

// With the gate in r11 and rsp at its frame: points both return stacks for ring 1, and readies `wrmsr`.
.macro prepare_ring_1
    mov gs:[{kernel_stack}], rsp
    mov rax, [r11 + {gate_entry_stacks}]
    add rax, gs:[{entry_offset}]
    mov gs:[{trap_stack}], rax
    mov eax, [r11 + {gate_rights}]
    mov ecx, {rights_register}
    clear edx
.endm

.pushsection .text.traps, "ax"
.global system_call_entry, trap_stubs, run_user, user_call, enter_ic1, enter_ic2, self_test_start, self_test_end

// Backtraces name only symbols that have a type.
.irp name, system_call_entry, run_user, enter_ic1, enter_ic2, ic1_call, ic2_call, trap_entry, domain_trapped, ic1_trap
.type \name, STT_FUNC
.endr

// ---- Calls ----

system_call_entry:
    test rcx, rcx                           // only ring 1 runs in the upper half
    js ic1_call
    swapgs
    mov gs:[{scratch}], rsp
    mov rsp, gs:[{trap_stack}]
    jmp [rsp]

// ---- Programs ----

// rdi = registers, with the flags and instruction pointer checked. Returns when the program traps.
run_user:
    push rbp
    push rbx
    mov [rdi + {frame_size} + 8], rsp
    lea rax, [rdi + {frame_size}]
    mov gs:[{trap_stack}], rax
    mov rsp, rdi
    pop_all
    swapgs
    // `sysret` takes the instruction pointer and flags from rcx and r11, and mishandles the trap flag.
    cmp rcx, [rsp]
    jne 1f
    cmp r11, [rsp + 16]
    jne 1f
    test r11d, 1 << 8
    jnz 1f
    mov rsp, [rsp + 24]
    sysretq
1:  iretq

user_call:
    // The segments stay in the frame from before.
    mov [rsp - 24], r11
    mov [rsp - 40], rcx
    sub rsp, 48
    push rax
    push {call_vector}
    push rcx
    push rdx
    push rsi
    push_from_rdi
    mov rax, gs:[{scratch}]
    mov [rsp + {frame_size} - 16], rax
user_trapped:
    mov rsp, [rsp + {frame_size} + 8]
    pop rbx
    pop rbp
    ret

// ---- Domains ----

// The sampler reads the frames of this code: see `Gate::caller` and `Gate::entered_from`.
.global gates_start, gates_end
gates_start:

// The six words, and the gate in r11. The sixth is also the stack. Returns the reply in rsi and r10.
.macro push_gate_frame, last:vararg
    push rbp
    push r11
    push \last
    clear ebx, ebp, r13d, r14d, r15d
.endm

enter_ic1:
    push_gate_frame rbx
    mov rax, [r11 + {gate_entry}]
    mov gs:[{far_frame}], rax
    mov gs:[{far_frame} + 16], r9
resume_ic1:
    prepare_ring_1
    clear r11d
    mov rsp, gs:[{frames}]                  // a frame that the domain can read, but none of its threads can change
    wrmsr
    swapgs
    sti                                     // takes effect after the next instruction
    retfq

enter_ic2:
    push rbx
    push rbx                                // twice, which aligns the stack
    push_gate_frame offset ic2_call
    mov rcx, [r11 + {gate_entry}]
    mov gs:[{trap_stack}], rsp
    mov rsp, r9
resume_ic2:
    mov r11d, 0x202
    clear eax, edx
    swapgs
    sysretq

// Has the core serve a call. The domain's stack and instruction pointers are pushed.
.macro serve_call
    mov rdx, r10
    mov rcx, r12
    cmp dil, {rpc}
    jne 8f
    call tessera_domain_rpc
    jmp 9f
8:  call tessera_domain_call
9:  mov rdi, rax
    mov rsi, rdx
    clear r8d, r9d, r10d
    pop rcx
    pop rax
    mov r11, [rsp + 8]
    cmp byte ptr [r11 + {gate_closed}], 0
    jne domain_died
.endm

ic1_call:
    mov r11, rcx
    open_keys
    swapgs
    test dil, dil
    jnz 1f
    mov rsp, gs:[{kernel_stack}]
ic1_returned:
    pop rbx
    pop r11
    pop rbp
    ret
1:  mov rax, rsp
    mov rsp, gs:[{kernel_stack}]
    push rax
    push r11
    serve_call
    mov gs:[{far_frame}], rcx
    mov gs:[{far_frame} + 16], rax
    jmp resume_ic1

ic2_call:
    test dil, dil
    jnz 1f
ic2_returned:
    mov rbp, [rsp + 16]
    mov rbx, [rsp + 24]
    add rsp, 40
    ret
1:  push qword ptr gs:[{scratch}]
    push rcx
    serve_call
    mov gs:[{trap_stack}], rsp
    mov rsp, rax
    jmp resume_ic2

// With rsp at the gate's frame.
domain_died:
    call tessera_domain_left
    mov r11, [rsp + 8]
    mov esi, {dead}
    clear r10d
    cmp qword ptr [r11 + {gate_entry_stacks}], 0
    jne ic1_returned
    jmp ic2_returned
gates_end:

// A domain that reads, or if r10 is set writes, the word at rsi. It needs no stack.
self_test_start:
    test r10, r10
    jnz 1f
    mov r10, [rsi]
    jmp 2f
1:  mov [rsi], r10
2:  clear edi, esi
    syscall
self_test_end:

// ---- Traps ----

// One stub of 16 bytes for each vector. The vector stays in a register, since an entry stack is not to be trusted.
.balign 16
trap_stubs:
.set vector, 0
.rept 256
    .if vector >= 32 || ((0x60227d00 >> vector) & 1) == 0
    push 0                                  // where the CPU pushes no error code
    .endif
    push rax
    .byte 0xb8                              // mov eax, vector
    .long vector
    .if vector == 2 || vector == 8 || vector == 18
    jmp fatal_entry
    .else
    jmp trap_entry
    .endif
    .balign 16
    .set vector, vector + 1
.endr

// These arrive on a stack of their own, whatever was running, and end in a panic.
fatal_entry:
    test byte ptr [rsp + 24], 3
    jz trap_entry
    swapgs
    mov qword ptr [rsp + 24], 0             // from here on it counts as the kernel's

trap_entry:
    cld
    cmp rsp, {window}                       // below the core's window there are only entry stacks
    jb ic1_trap
    clac
    push rax
    push rcx
    push rdx
    push rsi
    push_from_rdi
    mov rdi, rsp
    test byte ptr [rsp + {frame_size} - 32], 3
    jnz 1f
    call {kernel_trap}
    pop_all
    iretq

1:  swapgs
    cmp qword ptr [rsp + {frame_size}], offset user_call
    je user_trapped
    call domain_trapped
    lea rax, [rsp + {frame_size}]
    mov gs:[{trap_stack}], rax
    pop_all
    swapgs
    iretq

// rdi = the frame. Returns, with the gate in r11, only if the domain is still alive.
domain_trapped:
    mov rsi, [rdi + {frame_size} + 8]
    push rsi
    call {domain_trap}
    pop r11
    cmp byte ptr [r11 + {gate_closed}], 0
    jne 1f
    ret
1:  add rsp, {frame_size} + 8
    jmp domain_died

ic1_trap:
    push rcx
    push rdx
    push rsi
    mov esi, eax
    open_keys
    clac
    swapgs
    // Move the frame from the entry stack to the kernel stack.
    mov rax, rsp
    mov rsp, gs:[{kernel_stack}]
    .irp word, 9, 8, 7, 6, 5, 4, 3
    push qword ptr [rax + \word * 8]
    .endr
    push rsi
    .irp word, 2, 1, 0
    push qword ptr [rax + \word * 8]
    .endr
    push_from_rdi
    mov rdi, rsp
    call domain_trapped

    // The segments in the CPU's frame are the core's own, whatever the entry stack said.
    .irp word, 0, 2, 3
    mov rax, [rsp + {frame_size} - 40 + \word * 8]
    mov gs:[{trap_frame} + \word * 8], rax
    .endr
    mov rbx, rsp
    add rsp, {frame_size}
    prepare_ring_1
    mov rsp, rbx
    // `wrmsr` needs three registers, whose values wait on the entry stack.
    mov rbx, gs:[{trap_stack}]
    .irp word, 0, 1, 3
    mov rsi, [rsp + 96 + \word * 8]
    mov [rbx - 32 + \word * 8], rsi
    .endr
    pop_to_rsi
    mov rsp, gs:[{trap_stack}]
    wrmsr
    mov rdx, [rsp - 32]
    mov rcx, [rsp - 24]
    mov rax, [rsp - 8]
    mov rsp, gs:[{frames} + 8]
    swapgs
    iretq
.popsection
