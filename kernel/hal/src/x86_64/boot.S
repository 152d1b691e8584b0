// From the boot loader, or from a start-up interrupt, to Rust in long mode.

.set WINDOW, {window}

// The PVH note: enter in 32-bit protected mode, without paging, with the start information in ebx.
.pushsection .note.pvh, "a", @note
.balign 4
    .long 4, 8, 18
    .asciz "Xen"
    .quad boot_entry - WINDOW
.popsection

// Turns paging and long mode on, with the boot tables.
.macro enable_long_mode
    movl %cr4, %eax
    orl $(1 << 5), %eax                     // PAE
    movl %eax, %cr4
    movl $(boot_root - WINDOW), %eax
    movl %eax, %cr3
    movl $0xc0000080, %ecx
    rdmsr
    orl $(1 << 8 | 1 << 11), %eax           // long mode, no-execute
    wrmsr
    movl $0x80050033, %eax                  // paging, alignment checks, write protection, FPU errors; caches on
    movl %eax, %cr0
.endm

.pushsection .text.boot, "ax"
.code32
.global boot_entry
boot_entry:
    cld
    // RAM is not zero.
    movl $(image_bss_start - WINDOW), %edi
    movl $(image_end - WINDOW), %ecx
    subl %edi, %ecx
    shrl $2, %ecx
    xorl %eax, %eax
    rep stosl

    // Four directories map the first 4 GiB in 2 MiB pages...
    movl $(boot_directories - WINDOW), %edi
    movl $0x83, %eax
1:  movl %eax, (%edi)
    addl $8, %edi
    addl $0x200000, %eax
    jnc 1b
    .irp n, 0, 1, 2, 3
    movl $(boot_directories - WINDOW + \n * 4096 + 3), boot_gigabytes - WINDOW + \n * 8
    .endr
    movl $(boot_directories - WINDOW + 3), boot_gigabytes - WINDOW + 510 * 8
    // ...at zero, at the direct map, and at the window.
    .irp n, 0, 256, 511
    movl $(boot_gigabytes - WINDOW + 3), boot_root - WINDOW + \n * 8
    .endr

    enable_long_mode
    lgdt boot_gdt_pointer - WINDOW
    ljmp $8, $(1f - WINDOW)
.code64
1:  movl %ebx, %edi
    movq $boot_stack_top, %rsp
    movq ${primary}, %rax
    jmp enter_rust

secondary_entry:
    // Its stack is mapped only by the kernel's own tables, which do not map this low alias.
    movq $1f, %rax
    jmp *%rax
1:  movq {secondary_root}, %rax
    movq %rax, %cr3
    movq {secondary_stack}, %rsp
    movq ${secondary}, %rax
enter_rust:
    xorl %ebp, %ebp
    .irp segment, ds, es, fs, gs, ss
    movl %ebp, %\segment
    .endr
    call *%rax

// Copied below 1 MiB, where another CPU starts in real mode.
.code16
.global trampoline_start, trampoline_end
trampoline_start:
    lgdtl %cs:boot_gdt_pointer - trampoline_start
    enable_long_mode
    ljmpl $8, $(secondary_entry - WINDOW)
boot_gdt_pointer:
    .word 15
    .long boot_gdt - WINDOW
trampoline_end:
.code64

.balign 8
boot_gdt:
    .quad 0, 0x00af9b000000ffff
.popsection

.pushsection .bss.boot, "aw", @nobits
.balign {stack_size}
    .skip {stack_size}
boot_stack_top:
boot_root:
    .skip 4096
boot_gigabytes:
    .skip 4096
boot_directories:
    .skip 4 * 4096
.popsection
