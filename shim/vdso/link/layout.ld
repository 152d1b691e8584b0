/* One read-only segment that starts with the ELF header, so that the file can be mapped as it is. */

ENTRY(return_from_signal)

PHDRS {
    image PT_LOAD FLAGS(5) FILEHDR PHDRS;
    dynamic PT_DYNAMIC FLAGS(4);
}

SECTIONS {
    . = SIZEOF_HEADERS;
    .hash : { *(.hash) } :image
    .gnu.hash : { *(.gnu.hash) }
    .dynsym : { *(.dynsym) }
    .dynstr : { *(.dynstr) }
    .gnu.version : { *(.gnu.version) }
    .gnu.version_d : { *(.gnu.version_d) }
    .dynamic : { *(.dynamic) } :image :dynamic
    .rodata : { *(.rodata .rodata.*) } :image
    .text : { *(.text .text.*) }
    .rela.dyn : { *(.rela.*) }
    .data : { *(.got .got.*) *(.data .data.*) *(.bss .bss.*) }
    /DISCARD/ : { *(.eh_frame .eh_frame_hdr) }
}

ASSERT(SIZEOF(.rela.dyn) + SIZEOF(.data) == 0, "nobody relocates the vDSO, and it cannot be written")
