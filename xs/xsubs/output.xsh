MODULE = Linux::Event    PACKAGE = Linux::Event::_Stream::Base

void
write(...)
  ALIAS:
    send = 1
  CODE:
    dXSTARG;
    BEGIN_HOT_METHOD(2, 2);
    if (ix && UNLIKELY(SvAMAGIC(ST(1)))) {
        copy_arguments(aTHX_ ax, items);
        SV *text = stringified(aTHX_ ST(1));
        ST(1) = text;
    }
    Object *stream = object_of(aTHX_ cv, ST(0), TYPE_STREAM);
    Runtime *runtime = runtime_of(stream);
    LeBytes bytes = bytes_of(aTHX_ ST(1));
    if (UNLIKELY(!bytes.start) && SvOK(ST(1)))
        refuse_bytes(aTHX_ cv, stream, ix);
    if (UNLIKELY(ix && has_override(stream))) {
        SV *result = send_through_write(aTHX_ cv, stream, bytes);
        ST(0) = result;
    } else if (UNLIKELY(has_lost_handle(aTHX_ stream))) {
        SV *result = CALL_CORE(cv, stream, "stream.fail_for_closed_handle");
        ST(0) = result;
    } else {
        LeStatus status = ix ? le_stream_send(runtime->core, handle_of(stream), bytes)
                             : le_stream_write(runtime->core, handle_of(stream), bytes);
        complete(aTHX_ cv, runtime, stream, status);
        SP = &ST(-1);
        PUSHi(!(status & LE_BLOCKED));
    }
    XSRETURN(1);

void
set_deadline(...)
  CODE:
    BEGIN_METHOD(1, items);
    check_pairs(aTHX_ cv, items - 1);
    Object *stream = object_of(aTHX_ cv, ST(0), TYPE_STREAM);
    LeHandle handle = handle_of(stream);
    LeCall call = CALL_NAME("stream.set_deadline");
    Nodes nodes;
    ST(0) = mortal_reference(aTHX_ stream);
    make_nodes(aTHX_ &nodes, &ST(1), items - 1, 0);
    complete(aTHX_ cv, runtime_of(stream), stream, le_call(runtime_of(stream)->core, call, 0, &handle, nodes.start, nodes.count));
    XSRETURN(1);

MODULE = Linux::Event    PACKAGE = Linux::Event::IO::Sock::Dgram

void
send(...)
  CODE:
    dXSTARG;
    SV *to = &PL_sv_undef;
    AV *unknown = NULL;
    LeStatus status = LE_REJECTED;
    BEGIN_HOT_METHOD(2, items);
    check_pairs(aTHX_ cv, items);
    for (SSize_t index = 2; index < items; index += 2) {
        if (IS_KEY(ST(index), "to"))
            to = ST(index + 1);
        else
            unknown = note_unknown(aTHX_ unknown, ST(index));
    }
    if (UNLIKELY(unknown != NULL))
        refuse_unknown(aTHX_ cv, unknown);
    Object *dgram = object_of(aTHX_ cv, ST(0), TYPE_DGRAM);
    Runtime *runtime = runtime_of(dgram);
    LeBytes destination = destination_of(aTHX_ cv, runtime, to), payload = bytes_of(aTHX_ ST(1));
    if (UNLIKELY(!payload.start))
        refuse(aTHX_ cv, SvPOK(ST(1)) ? "payload must be a byte string" : "payload must be a defined scalar");
    if (UNLIKELY(has_lost_handle(aTHX_ dgram))) {
        CALL_CORE(cv, dgram, "dgram.fail_for_closed_handle");
    } else {
        status = le_dgram_send(runtime->core, handle_of(dgram), payload, destination);
        complete(aTHX_ cv, runtime, dgram, status);
    }
    if (status & LE_REJECTED)
        XSRETURN_UNDEF;
    SP = &ST(-1);
    PUSHi(!(status & LE_BLOCKED));
    XSRETURN(1);
