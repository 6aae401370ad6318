/* Looking up the name of a call while Perl compiles the code that makes it, so that a wrong one fails at load. */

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
