/* Every argument of a callback is a new mortal. */

#define self_argument(dispatch, object)           mortal_reference(aTHX_ object)
#define bytes_argument(dispatch, start, length)   newSVpvn_flags(start, length, SVs_TEMP)
#define address_argument(dispatch, start, length) sv_2mortal(new_address(aTHX_ (dispatch)->runtime, start, length))
#define recycle_arguments(dispatch)               NOOP

static SV *sockaddr_of(pTHX_ Runtime *runtime, SV *address)
{
    HE *entry = hv_fetch_ent((HV *)SvRV(address), runtime->sockaddr_key, 0, 0);
    return entry ? HeVAL(entry) : &PL_sv_undef;
}
