# A script that writes OUTPUT, a C file with the files INPUTS, joined, as the string NAME.
set(bytes "")
foreach(input IN LISTS INPUTS)
  file(READ ${input} digits HEX)
  string(APPEND bytes "${digits}")
endforeach()
string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
file(WRITE ${OUTPUT} "const unsigned char ${NAME}[] = {${bytes}0};\n")
