/* Turning the name of a call into its number. */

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
