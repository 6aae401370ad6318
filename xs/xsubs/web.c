/* Serving a request. A plain response goes straight to the core, and all else to _Web/Exchange.pm. */

enum { STRINGS_ON_STACK = 48, SWITCHING_PROTOCOLS = 101 };

/* Holds the array that psgi_environment.c describes. */
static const MGVTBL server_magic;

/* NULL for anything but an array whose use runs no Perl code. */
static inline AV *plain_array(SV *value)
{
    AV *array = value && !has_get_magic(value) && SvROK(value) ? (AV *)SvRV(value) : NULL;
    return array && SvTYPE(array) == SVt_PVAV && !SvMAGICAL(array) && !is_blessed(array) ? array : NULL;
}

/* False unless each is a byte string with no magic. */
static inline bool collect_strings(pTHX_ AV *array, LeBytes *strings)
{
    for (size_t index = 0, count = av_count(array); index < count; index++) {
        SV *value = AvARRAY(array)[index];
        if (!value || has_get_magic(value) || !(strings[index] = bytes_of(aTHX_ value)).start)
            return false;
    }
    return true;
}

/* False if the core was not asked, because some string is not plain. */
static bool offer_response(pTHX_ Object *connection, NV code, AV *fields, AV *body, IV rest, LeStatus *status)
{
    LeBytes on_stack[STRINGS_ON_STACK], *strings = on_stack;
    LeResponse response = { .status = code >= 0 && code < 1000 && code == (IV)code ? (IV)code : 0,
                            .field_strings = av_count(fields),
                            .body_strings = av_count(body),
                            .rest = rest };
    if (UNLIKELY(response.field_strings + response.body_strings > STRINGS_ON_STACK))
        strings = (LeBytes *)SvPVX(sv_2mortal(newSV((response.field_strings + response.body_strings) * sizeof(LeBytes))));
    if (!collect_strings(aTHX_ fields, strings) || !collect_strings(aTHX_ body, strings + response.field_strings))
        return false;
    response.strings = strings;
    *status = le_http_respond(runtime_of(connection)->core, handle_of(connection), &response);
    return true;
}

/* False if nothing was sent. Perl then tries, and finds the words for what is wrong. */
static inline bool send_plain_response(pTHX_ Object *connection, SV *result)
{
    AV *response = plain_array(result);
    SV **parts = response && av_count(response) == 3 ? AvARRAY(response) : NULL;
    if (!parts || !parts[0] || has_get_magic(parts[0]))
        return false;
    AV *fields = plain_array(parts[1]), *body = plain_array(parts[2]);
    NV code = number_of(aTHX_ parts[0]);
    LeStatus status;
    if (!fields || !body || code == SWITCHING_PROTOCOLS || !offer_response(aTHX_ connection, code, fields, body, 0, &status))
        return false;
    complete(aTHX_ NULL, runtime_of(connection), connection, status & ~LE_FAILED);
    return !(status & LE_FAILED);
}

/* Returns a mortal. Out of line, so that the request's bytes are off the C stack while the application runs. */
static HV *__attribute__((noinline)) take_request(pTHX_ SV **server, Object *connection)
{
    LeRequest request;
    complete(aTHX_ NULL, runtime_of(connection), NULL, le_http_request(runtime_of(connection)->core, handle_of(connection), &request));
    HV *environment = (HV *)sv_2mortal((SV *)environment_for(server, &request, connection));
    /* Requests without a body share one handle, which an application may have closed. */
    if (request.body.length > 0 || request.is_long || UNLIKELY(!io_of(aTHX_ server[SERVER_NO_INPUT]))) {
        SV *body = newSVpvn_flags((const char *)request.body.start, request.body.length, SVs_TEMP);
        SV *input = call_perl(aTHX_ LIBRARY_SUB("_Web::Input::open_body"), 0, mortal_reference(aTHX_ connection), body,
                              boolSV(request.is_long), server[SERVER_NO_INPUT], NULL);
        if (!SvOK(input))
            return NULL;
        store_in(aTHX_ environment, server[KEY_INPUT], newSVsv(input));
    }
    return environment;
}

/* Returns the application's result, or else NULL and its exception. */
static inline SV *call_application(pTHX_ SV *app, HV *environment, SV **exception)
{
    dSP;
    SV *argument = sv_2mortal(newRV_inc((SV *)environment));
    /* An eval leaves $@ empty, which it nearly always is. */
    bool must_localize = !SvPOK(ERRSV) || SvCUR(ERRSV) > 0;
    if (UNLIKELY(must_localize)) {
        ENTER;
        save_scalar(PL_errgv);
    }
    PUSHMARK(SP);
    XPUSHs(argument);
    PUTBACK;
    call_sv(app, G_SCALAR | G_EVAL);
    SPAGAIN;
    SV *result = POPs;
    PUTBACK;
    if (UNLIKELY(SvROK(ERRSV) || SvTRUE(ERRSV))) {
        *exception = sv_mortalcopy(ERRSV);
        result = NULL;
        CLEAR_ERRSV();
    }
    if (UNLIKELY(must_localize))
        LEAVE;
    if (SvREFCNT(argument) == 1 && SvROK(argument) && !SvREADONLY(argument))
        sv_unref_flags(argument, 0);
    return result;
}

static bool asks_for_cleanup(pTHX_ SV **server, HV *environment)
{
    SV *handlers = value_in(aTHX_ environment, server[KEY_HANDLERS]);
    return (handlers && !(plain_array(handlers) && av_count(plain_array(handlers)) == 0))
        || value_in(aTHX_ environment, server[KEY_HARAKIRI]);
}

/* A connection's on_protocol. */
XS_INTERNAL(serve_request)
{
    dXSARGS;
    check_count(aTHX_ cv, items, 1, 1);
    Object *connection = object_of(aTHX_ cv, ST(0), TYPE_STREAM);
    /* The connection may close meanwhile, and so let go of this sub. */
    sv_2mortal(SvREFCNT_inc_simple_NN((SV *)cv));
    SV **server = AvARRAY((AV *)mg_findext((SV *)cv, PERL_MAGIC_ext, &server_magic)->mg_obj), *outcome = NULL, *sequel = NULL;
    HV *environment = take_request(aTHX_ server, connection);
    if (!environment)
        XSRETURN_EMPTY;

    SV *response = call_application(aTHX_ server[SERVER_APP], environment, &outcome);
    if (!response) {
        sequel = LIBRARY_SUB("_Web::Exchange::after_exception");
    } else if (!send_plain_response(aTHX_ connection, response)) {
        sequel = LIBRARY_SUB("_Web::Exchange::after_return");
        outcome = response;
    } else if (!recycle_environment(server, environment, connection) && asks_for_cleanup(aTHX_ server, environment)) {
        sequel = LIBRARY_SUB("_Web::Exchange::after_response");
    }
    if (sequel)
        call_perl(aTHX_ sequel, 0, server[SERVER_CONTEXT], mortal_reference(aTHX_ connection),
                  sv_2mortal(newRV_inc((SV *)environment)), outcome, NULL);
    XSRETURN_EMPTY;
}

static CV *new_request_handler(pTHX_ SV *app, SV *context, HV *constants)
{
    static const char *const keys[SERVER_SLOTS] = {
        [KEY_INPUT] = "psgi.input",
        [KEY_LOOP] = "linux_event.loop",
        [KEY_CONNECTION] = "linux_event.connection",
        [KEY_IO] = "psgix.io",
        [KEY_HANDLERS] = "psgix.cleanup.handlers",
        [KEY_HARAKIRI] = "psgix.harakiri.commit",
    };
    AV *server = (AV *)sv_2mortal((SV *)newAV()), *pairs = newAV();
    for (int slot = KEY_INPUT; slot < SERVER_SLOTS; slot++)
        av_store(server, slot, newSVpvn_share(keys[slot], strlen(keys[slot]), 0));
    hv_iterinit(constants);
    for (HE *entry; (entry = hv_iternext(constants));) {
        av_push(pairs, shared_string(aTHX_ bytes_of(aTHX_ hv_iterkeysv(entry))));
        av_push(pairs, SvROK(HeVAL(entry)) ? newRV_inc(SvRV(HeVAL(entry))) : newSViv(SvIV(HeVAL(entry))));
    }
    av_store(server, SERVER_APP, SvREFCNT_inc(code_of(app)));
    av_store(server, SERVER_CONTEXT, newSVsv(context));
    av_store(server, SERVER_CONSTANTS, (SV *)pairs);
    av_store(server, SERVER_NAMES, (SV *)newAV());
    av_store(server, SERVER_NO_INPUT, newSVsv(value_in(aTHX_ constants, AvARRAY(server)[KEY_INPUT])));
    CV *handler = newXS(NULL, serve_request, __FILE__);
    sv_magicext((SV *)handler, (SV *)server, PERL_MAGIC_ext, &server_magic, NULL, 0);
    return handler;
}

/* No bytes for undef or a reference. */
static inline LeBytes utf8_of(pTHX_ SV *text)
{
    STRLEN length = 0;
    const char *start = NULL;
    if (LIKELY(SvPOK(text)) && (SvUTF8(text) || is_utf8_invariant_string((const U8 *)SvPVX_const(text), SvCUR(text))))
        return (LeBytes){ (const uint8_t *)SvPVX_const(text), SvCUR(text) };
    if (SvOK(text) && !SvROK(text)) {
        SV *copy = sv_mortalcopy_flags(text, SV_NOSTEAL);
        start = SvPVutf8(copy, length);
    }
    return (LeBytes){ (const uint8_t *)start, length };
}
