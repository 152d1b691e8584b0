/* The kernel image: loaded at 2 MiB, and run 2 MiB into the core's window. */
WINDOW = 0xffffffff80000000;
boot_entry_physical = boot_entry - WINDOW;
ENTRY(boot_entry_physical)

PHDRS {
    text PT_LOAD;
    rodata PT_LOAD;
    data PT_LOAD;
    note PT_NOTE;
}

SECTIONS {
    . = WINDOW + 2M;
    image_start = .;
    .text : AT(ADDR(.text) - WINDOW) { KEEP(*(.text.boot)) *(.text .text.*) } :text
    . = ALIGN(4K);
    image_text_end = .;
    .note : AT(ADDR(.note) - WINDOW) { KEEP(*(.note.pvh)) } :rodata :note
    .rodata : AT(ADDR(.rodata) - WINDOW) { *(.rodata .rodata.* .data.rel.ro .data.rel.ro.* .got) } :rodata
    . = ALIGN(4K);
    image_data_start = .;
    .data : AT(ADDR(.data) - WINDOW) { *(.data .data.*) } :data
    . = ALIGN(4K);
    image_bss_start = .;
    .bss : AT(ADDR(.bss) - WINDOW) { *(.bss .bss.*) . = ALIGN(4K); } :data
    image_end = .;
    /DISCARD/ : { *(.eh_frame .eh_frame_hdr .comment) }
}

ASSERT(image_end <= WINDOW + 32M, "the kernel image is larger than its part of the window")
