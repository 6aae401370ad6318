MODULE = Linux::Event    PACKAGE = Linux::Event::_Core::Native

# The checks that `system` makes under -T and -t: of the environment, and of these arguments.
void
check_taint(...)
  CODE:
    if (TAINTING_get) {
        TAINT_ENV();
        TAINT_NOT;
        for (SSize_t index = 0; index < items; index++)
            TAINT_IF(SvTAINTED(ST(index)));
        TAINT_PROPER("spawn");
    }
