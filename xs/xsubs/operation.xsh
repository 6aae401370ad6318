MODULE = Linux::Event    PACKAGE = Linux::Event::_Core::Native

# The usual form of an operation, in one step: `count` arguments for a call that makes the operation, and
# then a coderef. For anything else it returns undef, and _Operation/Start.pm is the way.
void
operation_with_callback(SV *name, IV count, ...)
  CODE:
    SV *callback = ST(items - 1);
    if (items != count + 3 || has_get_magic(callback) || !SvROK(callback) || SvTYPE(SvRV(callback)) != SVt_PVCV)
        XSRETURN_UNDEF;
    Runtime *runtime = current_runtime(aTHX);
    Object *operation = new_object(aTHX_ runtime, newSV_type(SVt_PVMG), TYPE_OPERATION);
    LeHandle handle = 0;
    SV *result = sv_2mortal(newRV_noinc(referent_of(operation)));
    *callbacks_of(operation) = SvREFCNT_inc_simple_NN(SvRV(callback));
    LeStatus status = send_call(aTHX_ runtime, resolved_call(aTHX_ name), operation, &handle, &ST(2), count);
    complete_new(aTHX_ cv, operation, status, handle, library_class(aTHX_ runtime, CLASS_OPERATION));
    ST(0) = result;
    XSRETURN(1);
