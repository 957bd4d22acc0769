# A boot sector that enters 64-bit mode, turns AVX-512 on, and calls the guest at 1 MiB.
.intel_syntax noprefix
.code16
  cli
  xor ax, ax
  mov ds, ax
  mov es, ax
  mov di, 0x1000  # three tables, which map the first 16 MiB in pages of 2 MiB
  mov cx, 0x1800
  rep stosw
  mov word ptr [0x1000], 0x2003
  mov word ptr [0x2000], 0x3003
  mov eax, 0x83
  mov di, 0x3000
1:
  mov [di], eax
  add eax, 0x200000
  add di, 8
  cmp di, 0x3040
  jne 1b
  mov eax, 0x1000
  mov cr3, eax
  mov eax, 0x40220  # PAE, OSFXSR and OSXSAVE
  mov cr4, eax
  mov ecx, 0xC0000080
  rdmsr
  or ax, 0x100  # long mode
  wrmsr
  mov eax, 0x80000013  # paging and protection
  mov cr0, eax
  lgdt [descriptors]
  ljmp 8, offset in_64_bits
.code64
in_64_bits:
  mov esp, 0x800000
  xor ecx, ecx
  xor edx, edx
  mov eax, 0xE7  # the state of x87, SSE, AVX and AVX-512
  xsetbv
  mov eax, 0x100000
  call rax
descriptors:  # the null descriptor's bytes serve as the table's own length and address
  .word 15
  .long descriptors
  .word 0
  .quad 0x00209A0000000000
.org 510
  .word 0xAA55
