MODULE = Linux::Event    PACKAGE = Linux::Event::_Stream::Direct

# Stream's constructors. What they cannot do themselves goes to _Stream/Construct.pm.
void
new(...)
  ALIAS:
    connect = 1
  CODE:
    BEGIN_METHOD(1, items);
    LeCall call = ix ? CALL_NAME("stream_setup.connect_directly") : CALL_NAME("stream_setup.adopt_directly");
    SV *stream = construct_directly(aTHX_ cv, call, &ST(0), items);
    if (stream) {
        ST(0) = stream;
        XSRETURN(1);
    }
    PUSHMARK(&ST(-1));
    PL_stack_sp = &ST(items - 1);
    const char *general = ix ? "Linux::Event::_Stream::Construct::connect" : "Linux::Event::_Stream::Construct::new";
    XSRETURN(call_pv(general, GIMME_V));

void
allow_class(SV *name, SV *class)
  CODE:
    (void)hv_store_ent(current_runtime(aTHX)->direct_stream_classes, name, newSVsv(class), 0);
