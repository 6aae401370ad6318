MODULE = Linux::Event    PACKAGE = Linux::Event::_Core::Native

# The functions that the library's Perl classes are built on. _Core/Native.pm describes them.

bool
is_fast_xs()
  CODE:
    RETVAL = IS_FAST_XS;
  OUTPUT:
    RETVAL

void
CLONE(...)
  CODE:
    PERL_UNUSED_VAR(items);
    current_runtime(aTHX);

void
create(SV *class, const char *shape, SV *name, ...)
  CODE:
    Runtime *runtime = current_runtime(aTHX);
    int type = strEQ(shape, "loop") ? TYPE_LOOP : strEQ(shape, "stream") ? TYPE_STREAM : strEQ(shape, "dgram") ? TYPE_DGRAM : TYPE_OTHER;
    Object *object = new_object(aTHX_ runtime, strEQ(shape, "scalar") ? newSV_type(SVt_PVMG) : (SV *)newHV(), type);
    LeHandle handle = 0;
    ST(0) = sv_2mortal(newRV_noinc(referent_of(object)));
    LeStatus status = send_call(aTHX_ runtime, resolved_call(aTHX_ name), object, &handle, &ST(3), items - 3);
    complete_new(aTHX_ cv, object, status, handle, gv_stashsv(class, GV_ADD));
    XSRETURN(1);

void
call(SV *self, SV *name, ...)
  CODE:
    SV *result = call_core(aTHX_ cv, subject_of(aTHX_ cv, self), resolved_call(aTHX_ name), &ST(2), items - 2);
    ST(0) = result;
    XSRETURN(1);

void
call_runtime(SV *name, ...)
  CODE:
    SV *result = call_core(aTHX_ cv, NULL, resolved_call(aTHX_ name), &ST(1), items - 1);
    ST(0) = result;
    XSRETURN(1);

UV
call_number(SV *name)
  CODE:
    RETVAL = call_number_sv(aTHX_ name);
  OUTPUT:
    RETVAL

void
call_apart(SV *code, ...)
  CODE:
    SV **arguments = &ST(1);
    SSize_t count = items - 1;
    bool was_catching = enter_own_stack(aTHX);
    SPAGAIN;
    PUSHMARK(SP);
    EXTEND(SP, count);
    for (SSize_t index = 0; index < count; index++)
        PUSHs(arguments[index]);
    PUTBACK;
    call_sv(code, G_VOID | G_DISCARD);
    leave_own_stack(aTHX_ was_catching);
    XSRETURN_EMPTY;

void
define_method(const char *method, SV *name, int returns)
  CODE:
    SV *call = sv_2mortal(newSVuv(call_number_sv(aTHX_ name)));
    SV *code = (SV *)newXS(method, forward_method, __FILE__);
    sv_magicext(code, call, PERL_MAGIC_ext, &call_name_magic, NULL, 0)->mg_private = returns;

bool
is_native(SV *value)
  ALIAS:
    is_loop = TYPE_LOOP
  CODE:
    RETVAL = object_if(value, ix) != NULL;
  OUTPUT:
    RETVAL

void
note_override(Object *object, bool is_overridden)
  CODE:
    flags_of(object) = type_of(object) | (is_overridden ? HAS_OVERRIDE : 0);

void
callback_names()
  PPCODE:
    for (size_t index = 0; le_callback_name(index); index++)
        mXPUSHs(newSVpv(le_callback_name(index), 0));

SV *
callbacks(Object *object)
  CODE:
    RETVAL = *callbacks_of(object) ? newRV_inc(*callbacks_of(object)) : newSV(0);
  OUTPUT:
    RETVAL

void
set_callbacks(Object *object, SV *callbacks)
  CODE:
    replace_value(aTHX_ callbacks_of(object), SvROK(callbacks) ? SvREFCNT_inc(SvRV(callbacks)) : NULL);

# Programs call this as the `data` method. Accepted Streams share one scalar, so it is never changed in place.
void
data(...)
  CODE:
    BEGIN_HOT_METHOD(1, 2);
    Object *object = object_of(aTHX_ cv, ST(0), TYPE_ANY);
    if (items > 1 && type_of(object) == TYPE_TIMER && SvTRUEx(CALL_CORE(cv, object, "timer.is_terminal")))
        refuse(aTHX_ cv, "Timer is terminal");
    SV *value = items > 1 ? ST(1) : object->data ? object->data : &PL_sv_undef;
    ST(0) = sv_mortalcopy_flags(value, SV_NOSTEAL);
    if (items > 1)
        replace_value(aTHX_ &object->data, SvOK(value) ? newSVsv_nomg(value) : NULL);
    XSRETURN(1);

SV *
private_hash(Object *object)
  CODE:
    RETVAL = newRV_inc((SV *)private_hash_of(aTHX_ object));
  OUTPUT:
    RETVAL

SV *
private_get(Object *object, SV *key)
  CODE:
    HE *entry = object->extras && object->extras->private_hash ? hv_fetch_ent(object->extras->private_hash, key, 0, 0) : NULL;
    RETVAL = entry ? newSVsv(HeVAL(entry)) : newSV(0);
  OUTPUT:
    RETVAL

SV *
last_error(Object *object, SV *error = NULL)
  CODE:
    if (error)
        note_last_error(aTHX_ object, error);
    RETVAL = object->extras && object->extras->last_error ? newSVsv(object->extras->last_error) : newSV(0);
  OUTPUT:
    RETVAL

SV *
descriptor_of(SV *handle)
  CODE:
    int fd = fd_of(aTHX_ io_of(aTHX_ handle));
    RETVAL = fd < 0 ? newSV(0) : newSViv(fd);
  OUTPUT:
    RETVAL

bool
is_indirect(SV *handle)
  CODE:
    RETVAL = is_indirect(aTHX_ any_io_of(aTHX_ handle));
  OUTPUT:
    RETVAL

void
follow_posix_exit()
  CODE:
    follow_posix_exit(aTHX);

void
pin(Object *object, SV *handle, bool is_written)
  CODE:
    pin(aTHX_ cv, object, handle, is_written);

SV *
pinned(Object *object, int fd)
  CODE:
    Pin *found = find_pin(object, fd);
    RETVAL = found ? newSVsv(found->handle) : newSV(0);
  OUTPUT:
    RETVAL

bool
has_lost_handle(Object *object)
  CODE:
    RETVAL = has_lost_handle(aTHX_ object);
  OUTPUT:
    RETVAL

IV
count_read_ahead(SV *handle)
  CODE:
    RETVAL = count_read_ahead(aTHX_ io_of(aTHX_ handle));
  OUTPUT:
    RETVAL

SV *
take_read_ahead(SV *handle)
  CODE:
    RETVAL = take_read_ahead(aTHX_ io_of(aTHX_ handle));
  OUTPUT:
    RETVAL

bool
unread(SV *handle, SV *bytes)
  CODE:
    SvGETMAGIC(bytes);
    RETVAL = unread(aTHX_ io_of(aTHX_ handle), bytes_of(aTHX_ bytes));
  OUTPUT:
    RETVAL

bool
flush_output(SV *handle)
  CODE:
    RETVAL = flush_output(aTHX_ io_of(aTHX_ handle));
  OUTPUT:
    RETVAL

void
flush_all_output()
  CODE:
    PerlIO_flush(NULL);
