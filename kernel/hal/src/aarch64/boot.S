// From the firmware, at EL2 or EL1 with the MMU off, to Rust at EL1 in the core's window.
// Until the MMU is on this code is position-independent, takes no lock, and makes only aligned accesses.

.macro address_of register, symbol
    adrp \register, \symbol
    add \register, \register, :lo12:\symbol
.endm

// Applies a cache operation to every line from x0 to x1.
.macro each_line operation
    mrs x2, ctr_el0
    ubfx x2, x2, #16, #4
    mov x3, #4
    lsl x2, x3, x2
9:  dc \operation, x0
    add x0, x0, x2
    cmp x0, x1
    b.lo 9b
    dsb sy
.endm

.pushsection .text.boot, "ax"
// The header of a Linux arm64 Image.
    b primary_entry
    .long 0
    .quad 0                                 // load at a multiple of 2 MiB
    .quad image_size
    .quad 0b0010                            // little-endian, 4 KiB pages, near the start of RAM
    .quad 0, 0, 0
    .ascii "ARM\x64"
    .long 0

primary_entry:
    mov x19, x0                             // the device tree
    bl enter_el1

    // RAM is not zero, and a stale line in the cache would hide what is written with the cache off.
    address_of x0, image_bss_start
    address_of x1, image_end
    each_line ivac
    address_of x0, image_bss_start
1:  .rept 4
    stp xzr, xzr, [x0], #16
    .endr
    cmp x0, x1
    b.lo 1b

    address_of x20, image_start
    and x21, x20, #~((1 << 30) - 1)         // the gigabyte that holds the image
    ldr x4, ={block}
    // The lower half maps that gigabyte where it is.
    address_of x0, identity_root
    add x1, x0, #4096
    orr x2, x1, #3
    lsr x3, x21, #39
    str x2, [x0, x3, lsl #3]
    ubfx x3, x21, #30, #9
    orr x5, x21, x4
    str x5, [x1, x3, lsl #3]
    // The upper half maps it as the direct map, and the image in 2 MiB blocks.
    address_of x0, boot_root
    add x1, x0, #4096
    orr x2, x1, #3
    str x2, [x0, #511 * 8]
    str x5, [x1, #511 * 8]
    add x3, x1, #4096
    orr x2, x3, #3
    str x2, [x1, #510 * 8]
    orr x5, x20, x4
    mov x6, #1
1:  str x5, [x3, x6, lsl #3]
    add x5, x5, #1 << 21
    add x6, x6, #1
    cmp x6, #16
    b.lo 1b
    dsb sy
    address_of x0, image_bss_start
    address_of x1, image_end
    each_line ivac

    address_of x0, boot_root
    bl enable_mmu
    ldr x0, =boot_stack_top
    mov sp, x0
    mov x0, x19
    mov x1, x20
    ldr x2, ={primary}
enter_rust:
    mov x29, xzr
    mov x30, xzr
    br x2

// Another CPU starts here. Its root, stack and index were cleaned to the point of coherency.
.global secondary_entry
secondary_entry:
    bl enter_el1
    address_of x19, {secondary_start}
    ldr x0, [x19]
    bl enable_mmu
    ldp x1, x0, [x19, #8]
    mov sp, x1
    ldr x2, ={secondary}
    b enter_rust

// Returns at EL1, on its own stack pointer, with all exceptions masked.
enter_el1:
    ldr x0, =0x30d00800                     // only the bits that are reserved as one
    msr sctlr_el1, x0
    mov x1, #0x3c5
    mrs x0, currentel
    cmp x0, #2 << 2
    b.eq 1f
    msr spsr_el1, x1
    msr elr_el1, x30
    eret
1:  msr spsr_el2, x1
    msr elr_el2, x30
    mov x0, #1 << 31                        // EL1 is 64-bit...
    orr x0, x0, #3 << 40                    // ...and pointer authentication does not trap
    msr hcr_el2, x0
    mov x0, #3                              // nor do the counter and timer
    msr cnthctl_el2, x0
    msr cntvoff_el2, xzr
    mov x0, #0x33ff                         // nor the FPU
    msr cptr_el2, x0
    msr mdcr_el2, xzr                       // nor debug: watchpoints must go to EL1
    msr hstr_el2, xzr
    msr vttbr_el2, xzr
    mrs x0, midr_el1
    msr vpidr_el2, x0
    mrs x0, mpidr_el1
    msr vmpidr_el2, x0
    mrs x0, id_aa64pfr0_el1
    ubfx x0, x0, #24, #4
    cbz x0, 2f
    mov x0, #0b1001                         // nor the system registers of a GICv3
    msr icc_sre_el2, x0
    isb
    msr ich_hcr_el2, xzr
2:  eret

// x0 = the root of the upper half
enable_mmu:
    msr ttbr1_el1, x0
    address_of x0, identity_root
    msr ttbr0_el1, x0
    mov x0, #0x04ff                         // attribute 0 is write-back memory, and 1 is Device-nGnRE
    msr mair_el1, x0
    // Both halves have 48 bits and 4 KiB pages, with cached, inner-shareable walks. Programs may tag pointers in the
    // top byte. The upper half must not allow that: an emulator lets a tagged pointer past a watchpoint.
    ldr x0, =0x20b5103510
    mrs x1, id_aa64mmfr0_el1
    and x2, x1, #7
    mov x3, #5
    cmp x2, x3
    csel x2, x2, x3, lo
    bfi x0, x2, #32, #3                     // as many physical address bits as there are, up to 48
    ubfx x1, x1, #5, #1
    bfi x0, x1, #36, #1                     // 16-bit ASIDs where they exist
    msr tcr_el1, x0
    ic iallu
    tlbi vmalle1
    dsb nsh
    isb
    // The MMU, the caches and stack alignment checks; EL0 may use wfe, wfi, dc zva, cache cleaning and ctr_el0.
    ldr x0, =0x34d5d81d
    msr sctlr_el1, x0
    isb
    ret

// Called at its physical address. The upper half is empty in between, so that no two entries conflict in the TLB.
// x0 = the new root, x1 = an empty one
.global replace_upper_half
replace_upper_half:
    dsb ishst
    msr ttbr1_el1, x1
    isb
    tlbi vmalle1
    dsb nsh
    msr ttbr1_el1, x0
    isb
    ret
.ltorg
.popsection

.pushsection .bss.boot, "aw", @nobits
.balign 4096
identity_root:
    .skip 2 * 4096
boot_root:
    .skip 3 * 4096
// The trap handler takes the bottom of any slot for a guard.
.balign {stack_size}
    .skip {stack_size}
boot_stack_top:
.popsection
