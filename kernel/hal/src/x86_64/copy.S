// Accesses that may fault. After a fault, the trap handler continues at `guarded_end` with the outcome in rax.

.pushsection .text.guarded, "ax"
.global guarded_start, guarded_end, guarded_copy, guarded_compare_exchange
.type guarded_copy, STT_FUNC
.type guarded_compare_exchange, STT_FUNC
guarded_start:

// rdi = to, rsi = from, rdx = length
guarded_copy:
    stac
    mov rcx, rdx
    shr rcx, 3
    jz 1f
    // The last word first, which covers what whole words leave over.
    mov rax, [rsi + rdx - 8]
    mov [rdi + rdx - 8], rax
    rep movsq
    xor eax, eax
    clac
    ret
1:  mov ecx, edx
    rep movsb
    xor eax, eax
    clac
    ret

// rdi = word, esi = old, edx = new; returns the word's value in edx
guarded_compare_exchange:
    stac
    mov eax, esi
    lock cmpxchg [rdi], edx
    mov edx, eax
    xor eax, eax

guarded_end:
    clac
    ret
.popsection
