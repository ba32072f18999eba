/* The nRF51822 of a micro:bit. RAM holds nothing but the stack. */
MEMORY {
  flash : ORIGIN = 0, LENGTH = 256K
  ram : ORIGIN = 0x20000000, LENGTH = 16K
}
SECTIONS {
  .text : {
    LONG(ORIGIN(ram) + LENGTH(ram))
    KEEP(*(.reset))
    *(.text*) *(.rodata*)
  } > flash
  .data : { *(.data*) *(.bss*) } > ram
  ASSERT(SIZEOF(.data) == 0, "no start-up code fills static variables")
}
