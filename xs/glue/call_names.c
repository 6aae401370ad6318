/* Turning the name of a call into its number, while Perl compiles the code that makes it. */

static LeCall call_number(pTHX_ const char *name, size_t length)
{
    LeCall number = le_call_number((LeBytes){ (const uint8_t *)name, length });
    if (!number)
        croak("Linux::Event has no call named '%.*s'", (int)length, name);
    return number;
}

static LeCall call_number_sv(pTHX_ SV *name)
{
    STRLEN length;
    const char *text = SvPV_const(name, length);
    return call_number(aTHX_ text, length);
}

/* For calls that XS makes. Each place looks its name up once. */
#define CALL_NAME(name) \
    __extension__({ static LeCall known_; known_ ? known_ : (known_ = call_number(aTHX_ STR_WITH_LEN(name))); })

static inline LeCall resolved_call(pTHX_ SV *number)
{
    if (UNLIKELY(!SvIOK(number)))
        croak("the call '%" SVf "' must be a literal, or a number from call_number", SVfARG(number));
    return SvIVX(number);
}

/* A call checker (perlapi). `place` says which argument is the name, counting from 1. */
static OP *resolve_call_name(pTHX_ OP *entersub, GV *sub, SV *place)
{
    OP *argument = cUNOPx(entersub)->op_first;
    PERL_UNUSED_ARG(sub);
    if (!OpHAS_SIBLING(argument))
        argument = cUNOPx(argument)->op_first;
    for (IV index = 0; argument && index < SvIVX(place); index++)
        argument = OpSIBLING(argument);
    if (argument && OP_TYPE_IS(argument, OP_CONST) && SvPOK(cSVOPx_sv(argument)))
        replace_value(aTHX_ &cSVOPx(argument)->op_sv, newSVuv(call_number_sv(aTHX_ cSVOPx_sv(argument))));
    return ck_entersub_args_list(entersub);
}

static void check_call_names(pTHX_ const char *sub, IV place)
{
    cv_set_call_checker_flags(get_cv(sub, 0), resolve_call_name, sv_2mortal(newSViv(place)), 0);
}
