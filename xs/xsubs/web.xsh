MODULE = Linux::Event    PACKAGE = Linux::Event::_Web::Connection

# `constants` has the integers and references that are the same in every environment.
SV *
_request_handler(SV *app, SV *context, HV *constants)
  CODE:
    RETVAL = newRV_noinc((SV *)new_request_handler(aTHX_ app, context, constants));
  OUTPUT:
    RETVAL

# `rest` is that of LeResponse. Says whether the client gets a body.
bool
_respond(SV *self, NV code, AV *fields, AV *body, IV rest)
  CODE:
    Object *connection = object_of(aTHX_ cv, self, TYPE_STREAM);
    LeStatus status;
    if (!offer_response(aTHX_ connection, code, fields, body, rest, &status))
        refuse(aTHX_ cv, "the response has a wide character: encode it");
    complete(aTHX_ cv, runtime_of(connection), connection, status);
    RETVAL = !(status & LE_REJECTED);
  OUTPUT:
    RETVAL

bool
_write_body(SV *self, SV *piece)
  CODE:
    Object *connection = object_of(aTHX_ cv, self, TYPE_STREAM);
    LeBytes bytes = bytes_of(aTHX_ piece);
    if (!bytes.start)
        refuse(aTHX_ cv, "the body has a wide character: encode it");
    LeStatus status = le_http_write(runtime_of(connection)->core, handle_of(connection), bytes);
    complete(aTHX_ cv, runtime_of(connection), connection, status);
    RETVAL = !(status & LE_BLOCKED);
  OUTPUT:
    RETVAL

MODULE = Linux::Event    PACKAGE = Linux::Event::Web::Socket

void
send_binary(...)
  ALIAS:
    send_text = 1
  CODE:
    dXSTARG;
    BEGIN_HOT_METHOD(2, 2);
    if (UNLIKELY(SvAMAGIC(ST(1)))) {
        copy_arguments(aTHX_ ax, items);
        SV *text = stringified(aTHX_ ST(1));
        ST(1) = text;
    }
    Object *socket = object_of(aTHX_ cv, ST(0), TYPE_STREAM);
    LeBytes payload = ix ? utf8_of(aTHX_ ST(1)) : bytes_of(aTHX_ ST(1));
    if (UNLIKELY(!payload.start))
        refuse(aTHX_ cv, ix ? "text must be a string" : "payload must be a scalar byte string");
    LeStatus status = le_websocket_send(runtime_of(socket)->core, handle_of(socket), payload, ix);
    complete(aTHX_ cv, runtime_of(socket), socket, status);
    SP = &ST(-1);
    PUSHi(!(status & LE_BLOCKED));
    XSRETURN(1);
