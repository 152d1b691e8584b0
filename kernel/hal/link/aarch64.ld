/* The kernel image: loaded at any multiple of 2 MiB, and run 2 MiB into the core's window. */
WINDOW = 0xffffffff80000000;
ENTRY(image_start)

SECTIONS {
    . = WINDOW + 2M;
    image_start = .;
    .text : { KEEP(*(.text.boot)) *(.text .text.*) }
    . = ALIGN(4K);
    image_text_end = .;
    .rodata : { *(.rodata .rodata.* .data.rel.ro .data.rel.ro.* .got) }
    . = ALIGN(4K);
    image_data_start = .;
    .data : { *(.data .data.*) }
    . = ALIGN(4K);
    image_bss_start = .;
    .bss : { *(.bss .bss.*) . = ALIGN(4K); }
    image_end = .;
    image_size = ABSOLUTE(image_end - image_start);
    /DISCARD/ : { *(.eh_frame .eh_frame_hdr .comment) }
}

ASSERT(image_end <= WINDOW + 32M, "the kernel image is larger than its part of the window")
