MODULE = Linux::Event    PACKAGE = Linux::Event::_Core::Native

void
check_taint(...)
  CODE:
    check_taint(aTHX_ &ST(0), items);
