/* The scalars that a callback is passed are used again, unless it keeps or changes them. */

#include "reuse.h"
#include "shared_key.h"

/* Perl shares no buffer that has 80 bytes to spare, so a copy of the string never takes this one away. */
enum { SPARE_STRING_SIZE = 1000, LONGEST_REUSED_STRING = SPARE_STRING_SIZE - 100 };

#define self_argument(dispatch, object)           reuse_self(aTHX_ dispatch, object)
#define bytes_argument(dispatch, start, length)   reuse_string(aTHX_ dispatch, start, length)
#define address_argument(dispatch, start, length) reuse_address(aTHX_ dispatch, start, length)
#define recycle_arguments(dispatch)               drop_touched_arguments(aTHX_ dispatch)

static inline SV *sockaddr_of(pTHX_ Runtime *runtime, SV *address)
{
    SV *packed = fetch_shared((HV *)SvRV(address), runtime->sockaddr_key);
    return packed ? packed : &PL_sv_undef;
}

static inline SV *reuse_self(pTHX_ Dispatch *dispatch, Object *object)
{
    SV *self = dispatch->self ? dispatch->self : (dispatch->self = newSV_type(SVt_IV));
    SvRV_set(self, SvREFCNT_inc_simple_NN(referent_of(object)));
    SvROK_on(self);
    return self;
}

static inline SV *reuse_string(pTHX_ Dispatch *dispatch, const char *start, size_t length)
{
    if (length > LONGEST_REUSED_STRING)
        return newSVpvn_flags(start, length, SVs_TEMP);
    if (UNLIKELY(!dispatch->string)) {
        dispatch->string = newSV(SPARE_STRING_SIZE);
        SvPOK_on(dispatch->string);
    }
    return overwrite_string(dispatch->string, start, length);
}

static inline SV *reuse_address(pTHX_ Dispatch *dispatch, const char *start, size_t length)
{
    if (!dispatch->address)
        dispatch->address = new_address(aTHX_ dispatch->runtime, start, length);
    else if (SvIsCOW(dispatch->sockaddr) || SvLEN(dispatch->sockaddr) <= length)
        sv_setpvn(dispatch->sockaddr, start, length);
    else
        overwrite_string(dispatch->sockaddr, start, length);
    return dispatch->address;
}

static bool is_untouched_address(pTHX_ Dispatch *dispatch)
{
    HV *fields = is_untouched(dispatch->address, PLAIN_REFERENCE) ? (HV *)SvRV(dispatch->address) : NULL;
    if (!fields || SvREFCNT(fields) > 1 || SvTYPE(fields) != SVt_PVHV || SvOOK(fields) || SvMAGIC(fields) || SvREADONLY(fields)
        || SvSTASH(fields) != dispatch->runtime->classes[CLASS_ADDRESS] || HvTOTALKEYS(fields) != 1)
        return false;
    SV *packed = dispatch->sockaddr = sockaddr_of(aTHX_ dispatch->runtime, dispatch->address);
    return is_untouched(packed, PLAIN_STRING | SvIsCOW(packed));
}

static inline void drop_touched_arguments(pTHX_ Dispatch *dispatch)
{
    LeAction action = dispatch->step.action;
    SV *self = dispatch->self, *string = dispatch->string;
    if (action == LE_ACTION_CALL_BARE)
        return;
    if (LIKELY(is_untouched(self, PLAIN_REFERENCE))) {
        SvROK_off(self);
        SvREFCNT_dec_NN(SvRV(self));
    } else {
        SvREFCNT_dec_NN(take_value(&dispatch->self));
    }
    if (string && UNLIKELY(!is_untouched(string, PLAIN_STRING) || SvLEN(string) - SPARE_STRING_SIZE > SPARE_STRING_SIZE))
        SvREFCNT_dec_NN(take_value(&dispatch->string));
    if (action == LE_ACTION_CALL_WITH_PACKET && !is_untouched_address(aTHX_ dispatch))
        SvREFCNT_dec_NN(take_value(&dispatch->address));
}
