/* The uncommon cases of a stream's write and send, and the destination of a Dgram's. */

/* A stream that cannot be written to is reported before bad bytes are. */
static void __attribute__((noreturn, cold)) refuse_bytes(pTHX_ CV *cv, Object *stream, bool is_framed)
{
    CALL_CORE(cv, stream, "stream.check_writable");
    refuse(aTHX_ cv, is_framed ? "payload must be a scalar byte string" : "bytes must be a scalar byte string");
}

static SV *send_through_write(pTHX_ CV *cv, Object *stream, LeBytes payload)
{
    SV *self = mortal_reference(aTHX_ stream);
    SV *bytes = newSVpvn_flags(payload.start ? (const char *)payload.start : "", payload.length, SVs_TEMP);
    SV *frame = call_core(aTHX_ cv, stream, CALL_NAME("stream.frame"), &bytes, 1);
    return call_perl(aTHX_ METHOD("write"), self, frame, NULL);
}

static SV *stringified(pTHX_ SV *object)
{
    SV *text = sv_newmortal();
    sv_copypv(text, object);
    return text;
}

/* No bytes for undef. */
static inline LeBytes destination_of(pTHX_ CV *cv, Runtime *runtime, SV *address)
{
    LeBytes packed = { 0 };
    HV *fields = sv_isobject(address) ? (HV *)SvRV(address) : NULL;
    if (fields && SvTYPE(fields) == SVt_PVHV && !(SvMAGICAL(fields) && mg_find((SV *)fields, PERL_MAGIC_tied))
        && (SvSTASH(fields) == library_class(aTHX_ runtime, CLASS_ADDRESS) || sv_derived_from(address, "Linux::Event::Address")))
        packed = bytes_of(aTHX_ sockaddr_of(aTHX_ runtime, address));
    if (UNLIKELY(packed.length == 0) && SvOK(address))
        refuse(aTHX_ cv, "to requires a Linux::Event::Address");
    return packed;
}
